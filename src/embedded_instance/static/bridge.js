// What the shell and the page share: JSON-RPC over postMessage, and calls to the gateway.

export const REVISION = "v/2026-10-15";

/** Talks to one window at one origin, and hears nobody else. */
export function connect(other, origin, handlers) {
  const waiting = new Map();
  let lastId = 0;
  const send = (message) => other.postMessage({ jsonrpc: "2.0", ...message }, origin);

  addEventListener("message", async ({ source, origin: from, data }) => {
    if (source !== other || from !== origin || data?.jsonrpc !== "2.0") return;
    if (!data.method) {
      waiting.get(data.id)?.(data);
    } else if (Object.hasOwn(handlers, data.method)) {
      const reply = (outcome) => "id" in data && send({ id: data.id, ...outcome });
      try {
        reply({ result: (await handlers[data.method](data.params ?? {})) ?? {} });
      } catch (error) {
        reply({ error: { code: -32603, message: error.message } });
      }
    }
  });

  return {
    notify: (method, params = {}) => send({ method, params }),
    request: (method, params) =>
      new Promise((resolve, reject) => {
        const id = ++lastId;
        waiting.set(id, ({ result, error }) => {
          waiting.delete(id);
          error ? reject(new Error(error.message)) : resolve(result);
        });
        send({ id, method, params });
      }),
  };
}

/** A function that calls routes under `base`: a GET, or with a body a POST. It throws diagnostics. */
export function gateway(base, headers) {
  return async (route, body) => {
    const post = body && { method: "POST", body: JSON.stringify(body) };
    const response = await fetch(`${base}/${route}`, {
      ...post,
      // Under "no-referrer", a browser may send a POST's origin as "null".
      referrerPolicy: "same-origin",
      headers: { "Content-Type": "application/json", ...headers },
    });
    const answer = await response.json();
    if (!response.ok) throw Object.assign(new Error(answer.message), answer);
    return answer;
  };
}

/** Polls for events until the gateway refuses. It carries on through a restart of the instance. */
export async function follow(call, viewId, cursor, onEvent) {
  for (;;) {
    try {
      const page = await call(`${REVISION}/events/poll?view=${viewId}&cursor=${cursor}`);
      cursor = page.cursor;
      page.events.forEach(onEvent);
    } catch (error) {
      if (error.docs) throw error;
      await new Promise((resolve) => setTimeout(resolve, 2000));
    }
  }
}

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
