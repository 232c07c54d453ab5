// Sends every POST form without leaving its page, so that a refusal keeps what was typed.

const posted = () => [...document.querySelectorAll('form[method="post"]')];
const typedIn = (form) => [...form.elements].filter((each) => each.name && each.matches("input:not([type=hidden], [type=password]), select, textarea"));
const control = (form, name) => [...form.elements].find((each) => each.name === name);
const isTicked = (each) => each.type === "checkbox" || each.type === "radio";

// What a form is about: its page, where it goes, its hidden values and its fields.
function subjectOf(form) {
  const hidden = [...form.querySelectorAll("[type=hidden]")].filter((each) => !["form_key", "version"].includes(each.name));
  return JSON.stringify([location.pathname + location.search, form.getAttribute("action"), hidden.map((each) => each.value), typedIn(form).map((each) => each.name)]);
}

// Back brings typed text back together with the version that it was typed over, and with the form's key.
// A browser would restore the text alone, beside a newer version.
function remember(form, isKept = true) {
  const values = typedIn(form).map((each) => (isTicked(each) ? each.checked : each.value));
  const draft = { values, version: values.length ? control(form, "version")?.value : undefined, key: control(form, "form_key")?.value, sent: form.dataset.sent };
  sessionStorage.removeItem(subjectOf(form));
  try {
    if (isKept) sessionStorage.setItem(subjectOf(form), JSON.stringify(draft));
  } catch {
    // The tab's storage is full. Back then shows the form afresh.
  }
}

function restore(form) {
  const draft = JSON.parse(sessionStorage.getItem(subjectOf(form)));
  if (!draft) return;
  typedIn(form).forEach((each, place) => (each[isTicked(each) ? "checked" : "value"] = draft.values[place]));
  if (draft.version !== undefined) control(form, "version").value = draft.version;
  if (draft.key) control(form, "form_key").value = draft.key;
  if (draft.sent) form.dataset.sent = draft.sent;
}

if (performance.getEntriesByType("navigation")[0]?.type === "back_forward") posted().forEach(restore);
else for (const form of posted()) remember(form, false);

addEventListener("pageshow", (event) => {
  if (!event.persisted) return;
  for (const form of posted()) form.ariaBusy = null;
  if (posted().some((form) => form.dataset.sent && control(form, "version")?.value)) location.reload();
});

document.addEventListener("input", ({ target: { form } }) => form?.matches('[method="post"]') && remember(form));

function said(tag, style, text) {
  const element = Object.assign(document.createElement(tag), { className: `${style} refusal` });
  text.split(/`([^`]+)`/).forEach((part, place) => element.append(place % 2 ? Object.assign(document.createElement("code"), { textContent: part }) : part));
  return element;
}

// A problem that names no field belongs to the only one whose value it quotes.
function fieldOf(form, { field, message }) {
  const fields = typedIn(form);
  const quoted = fields.filter((each) => each.value.trim() && !isTicked(each) && message.includes(`'${each.value.trim()}'`));
  return fields.find((each) => each.name === field) ?? (quoted.length === 1 ? quoted[0] : null);
}

function showMarked(root) {
  const marked = [...root.querySelectorAll("[aria-invalid]")];
  for (const each of marked) {
    for (let part = each.closest("details"); part; part = part.parentElement.closest("details")) part.open = true;
  }
  marked[0]?.focus();
  (marked[0] ?? root.querySelector("[role=alert]"))?.scrollIntoView({ block: "center" });
}

function refuse(form, problems, link) {
  const [general, above] = [[], []];
  problems.forEach((problem, place) => {
    const field = fieldOf(form, problem);
    if (!field) return general.push(problem.message);
    const message = Object.assign(said("span", "problem", problem.message), { id: `problem-${place}` });
    field.ariaInvalid = "true";
    field.setAttribute("aria-errormessage", message.id);
    // Fields in a row are too narrow for a message.
    if (form.matches(".filters")) above.push("\n", message);
    else (field.closest("label") ?? field.parentElement).append(message);
  });
  const notice = said("p", "notice bad", general.join("\n") || "Nothing was done. See the marked field.");
  notice.role = "alert";
  notice.append(...above);
  if (link) notice.append(" ", link);
  // A lone button has no room for a message.
  if (typedIn(form).length) form.insertAdjacentElement("beforebegin", notice);
  else document.querySelector("main").prepend(notice);
  showMarked(document);
}

function goTo(address) {
  const target = new URL(address, location.href);
  const isHere = target.pathname + target.search === location.pathname + location.search;
  location.assign(target);
  if (isHere && target.hash) location.reload();
}

// Returns whether the page is being left.
async function send(form, body) {
  const response = await fetch(form.getAttribute("action"), { method: "POST", body, headers: { "Seatrial-Form": "1" } });
  const kind = response.headers.get("content-type") ?? "";
  if (kind.includes("html")) {
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    document.querySelector("main").replaceChildren(...page.querySelector("main").childNodes);
    scrollTo(0, 0);
    showMarked(document);
    return false;
  }
  const answer = await response.json();
  if (response.ok) {
    sessionStorage.lastForm = form.dataset.sent = body.get("form_key");
    // What was saved over a version is in the store now, and Back shows it from there.
    remember(form, !body.get("version"));
    if (form.getAttribute("action") === "/sign-out") sessionStorage.clear();
    goTo(answer.location);
    return true;
  }
  if (response.status !== 401) refuse(form, answer.problems);
  else {
    const link = Object.assign(document.createElement("a"), { href: "/sign-in", target: "_blank", textContent: "Sign in again in a new tab" });
    refuse(form, [{ message: "Your sign-in has ended, so nothing was done. What you typed is still here, and can be sent once you have signed in." }], link);
  }
  return false;
}

// On the window, so that it follows any listener that asks first and cancels.
addEventListener("submit", async (event) => {
  const form = event.target;
  if (event.defaultPrevented || !form.matches('[method="post"]')) return;
  event.preventDefault();
  if (document.querySelector("form[aria-busy]")) return;
  // After another form has been sent, sending this one again is a new request: it may undo the other.
  if (form.dataset.sent && form.dataset.sent !== sessionStorage.lastForm) {
    control(form, "form_key").value = crypto.getRandomValues(new Uint32Array(4)).join("-");
    delete form.dataset.sent;
  }
  const body = new URLSearchParams(new FormData(form, event.submitter));
  for (const each of document.querySelectorAll(".refusal")) each.remove();
  for (const each of form.querySelectorAll("[aria-invalid]")) each.ariaInvalid = null;
  form.ariaBusy = "true";
  remember(form);
  const isLeaving = await send(form, body).catch(() => {
    refuse(form, [{ message: "The server gave no answer. Send it again: it will not be done twice." }]);
  });
  if (!isLeaving) form.ariaBusy = null;
});
