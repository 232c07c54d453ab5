// Follows the run that "Save and run" started, without touching the form below it.

async function follow() {
  const result = document.querySelector("#tried[data-follow]");
  if (!result) return;
  const response = await fetch(result.dataset.follow).catch(() => null);
  const page = new DOMParser().parseFromString(response?.ok ? await response.text() : "", "text/html");
  const fresh = page.querySelector("#tried");
  if (fresh) result.replaceWith(fresh);
  setTimeout(follow, fresh ? 700 : 5000);
}

setTimeout(follow, 300);
