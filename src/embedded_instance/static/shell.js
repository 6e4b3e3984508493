// The trusted page: it opens the link, frames the artifact, and owns the Submit button.
import { REVISION, connect, element, follow, gateway } from "./bridge.js";

const [, , place, , version] = location.pathname.split("/");
const headers = {};
const call = gateway(`/a/${place}/_mostra`, headers);
const show = (id, ...content) => document.getElementById(id).replaceChildren(...content);
const complain = (error) => show("notice", error.message);

async function openSession() {
  const token = new URLSearchParams(location.hash.slice(1)).get("t");
  if (sessionStorage[place]) headers["X-Mostra-Shell"] = sessionStorage[place];
  const session = await call("session", token && { token, replace: true });
  // The secret leaves the address bar and the history.
  history.replaceState(null, "", location.pathname);
  headers["X-Mostra-CSRF"] = session.csrf;
  if (session.session) headers["X-Mostra-Shell"] = sessionStorage[place] = session.session;
  document.title = session.artifact.title;
}

function submitButton(ticket, submitted, flush, focus) {
  const button = element("button", { id: "mostra-submit", type: "button" });
  const markSubmitted = () => {
    button.textContent = "Submitted";
    button.disabled = ticket.policy.policy === "once";
  };
  const submit = async () => {
    const { revision, blockers } = await flush();
    const items = blockers.map(({ fieldId, label }) => {
      const item = element("button", { type: "button", onclick: () => focus(fieldId) }, label ?? fieldId);
      item.dataset.mostraBlocker = fieldId;
      return item;
    });
    show("notice", items.length ? "Still to answer:" : "");
    show("blockers", ...items);
    if (items.length) return;
    await call(`${REVISION}/submit`, { viewId: ticket.viewId, expectedRevision: revision });
    markSubmitted();
  };
  button.onclick = () => submit().catch(complain);
  return (label) => {
    const { controls, submitChannels, policy } = ticket;
    if (!controls.includes("submit") || !submitChannels.includes("shell") || policy.policy === "none") return false;
    button.textContent = label ?? "Submit";
    if (submitted && policy.policy === "once") markSubmitted();
    document.querySelector("header").append(button);
    return true;
  };
}

async function main() {
  await openSession();
  const ticket = await call("ticket", version ? { version: Number(version) } : {});
  const { snapshot } = await call(`${REVISION}/events/poll?view=${ticket.viewId}`);
  const frame = element("iframe", { title: document.title, src: ticket.src });
  document.body.append(frame);

  const offerSubmit = submitButton(
    ticket,
    snapshot.submission,
    () => page.request("mostra/flush", { reason: "submit" }),
    (id) => {
      frame.focus();
      page.notify("mostra/field.focus", { id });
    },
  );
  const { artifactId, viewId, latest, policy, submitChannels, controls, target } = ticket;
  const page = connect(frame.contentWindow, ticket.artifactOrigin, {
    "ui/initialize": ({ protocolVersion }) => ({
      protocolVersion,
      hostInfo: { name: "mostra-stand-in", version: "1" },
      hostCapabilities: {},
      hostContext: {},
      mostra: { artifactId, viewId, version: ticket.version, latest, policy, submitChannels, controls, target },
    }),
    "mostra/controls.request": ({ control, label }) => ({ shown: control === "submit" && offerSubmit(label) }),
    "mostra/frameSession.failed": complain,
  });
  document.documentElement.dataset.shell = "ready";

  const announce = async ({ number }) => {
    if (ticket.pinned || number === ticket.version.number) return show("banner");
    const banner = element("a", { href: `/a/${place}` }, `Version ${number} is out`);
    banner.dataset.mostraBanner = number;
    show("banner", banner);
    const { version: next, orphans } = await call(`${REVISION}/carry?version=${number}`);
    page.notify("mostra/version.available", { versionId: next.id, version: number, orphans: orphans.length });
  };
  await announce(snapshot.latest);
  await follow(call, viewId, snapshot.cursor, ({ type, payload }) => {
    if (type === "version.published") announce(payload).catch(complain);
  });
}

main().catch((error) => {
  document.documentElement.dataset.shell ??= "failed";
  complain(error);
});
