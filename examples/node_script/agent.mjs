const { OPENAI_BASE_URL, OPENAI_API_KEY, SHOP_URL } = process.env;

async function request(url, body, headers = {}) {
  const response = await fetch(url, {
    method: body ? "POST" : "GET",
    headers: { "content-type": "application/json", ...headers },
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error(`${response.status} from ${url}`);
  return response.json();
}

const TOOLS = {
  lookup_order: {
    description: "Find an order.",
    properties: { order_id: { type: "string" } },
    run: ({ order_id }) => request(`${SHOP_URL}/orders/${order_id}`),
  },
  issue_refund: {
    description: "Pay an order back.",
    properties: { order_id: { type: "string" }, amount: { type: "number" } },
    run: ({ order_id, amount }) => request(`${SHOP_URL}/orders/${order_id}/refunds`, { amount }),
  },
};

export async function answer(question) {
  const tools = Object.entries(TOOLS).map(([name, { description, properties }]) => ({
    type: "function",
    function: { name, description, parameters: { type: "object", properties } },
  }));
  const messages = [
    { role: "system", content: "Refund orders that arrived broken." },
    { role: "user", content: question },
  ];
  const key = { authorization: `Bearer ${OPENAI_API_KEY}` };
  for (;;) {
    const body = { model: "gpt-6.1-terra", reasoning_effort: "none", messages, tools };
    const reply = await request(`${OPENAI_BASE_URL}/chat/completions`, body, key);
    const { message } = reply.choices[0];
    if (!message.tool_calls) return message.content;
    messages.push(message);
    for (const call of message.tool_calls) {
      const result = await TOOLS[call.function.name].run(JSON.parse(call.function.arguments));
      messages.push({ role: "tool", tool_call_id: call.id, content: JSON.stringify(result) });
    }
  }
}
