// Adds the frame's session to each request that the frame makes of its own origin.

async function withSession(request) {
  const headers = new Headers(request.headers);
  headers.set("X-Mostra-Frame", await (await caches.match("/session")).text());
  const body = request.method === "POST" ? await request.arrayBuffer() : undefined;
  return fetch(request.url, { method: request.method, headers, body, referrerPolicy: "same-origin" });
}

addEventListener("fetch", (event) => {
  const { origin, pathname } = new URL(event.request.url);
  if (origin === location.origin && pathname !== "/_mostra/enter") event.respondWith(withSession(event.request));
});
