// The web page's transport: each request is a POST that carries the token from the address, and its answer is a frame.
import { mount } from "./views.js";

const IDLE_SECONDS = 10;
const NO_ANSWER = "The server is not answering. What you typed is kept here; try again in a moment.";
const main = document.querySelector("main");
const headers = { Authorization: `Bearer ${location.hash.slice(1).replace(/[^!-~]/g, "")}`, "Content-Type": "application/json" };
let [screen, screenId, timer, queue] = [null, null, 0, Promise.resolve()];

async function exchange(request) {
  const response = await fetch("frame", { method: "POST", headers, body: JSON.stringify({ screen: screenId, request }) });
  if (response.status >= 500) throw new Error(response.statusText); // a passing fault: keep the page, and try again
  const answer = await response.json();
  if (response.status === 413) return screen.paint({ reply: { id: request.id, error: answer.error.message } });
  if (!response.ok) return refuse(answer.error.message);
  // A server that was restarted has made a new screen, and has not carried out the request.
  if (answer.screen !== screenId) start(answer.screen, Boolean(screenId && request.action !== "refresh"));
  screen.paint(answer.frame);
  if (document.activeElement === document.body) (main.querySelector("[data-autofocus]") ?? main.querySelector(".gn-live")).focus({ focusVisible: false });
  refreshIn(answer.tick ?? IDLE_SECONDS);
}

function start(id, lostRequest) {
  screen?.unmount();
  main.replaceChildren();
  [screen, screenId] = [mount(main, send, NO_ANSWER), id];
  if (lostRequest) main.querySelector(".alert").textContent = "The page had to be loaded again, so your last step was not carried out.";
}

function refuse(message) {
  clearTimeout(timer);
  screen?.unmount();
  [screen, screenId] = [null, null];
  main.replaceChildren(Object.assign(document.createElement("p"), { textContent: message, role: "alert" }));
}

function refreshIn(seconds) {
  clearTimeout(timer);
  timer = setTimeout(() => (document.hidden ? refreshIn(1) : screen ? screen.refresh() : send(null)), seconds * 1000);
}

// One at a time, so that the server sees keystrokes in the order they were made.
function send(request) {
  queue = queue.then(() => exchange(request)).catch(() => {
    if (!screen) refuse("The server is not answering.");
    refreshIn(IDLE_SECONDS);
  });
}

addEventListener("hashchange", () => location.reload());
send(null);
