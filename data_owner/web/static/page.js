// Six conveniences. Every screen also works without them.
"use strict";

const main = document.querySelector("main");

// 1. A screen that waits for something fetches itself again, and changes the sections that have changed, but for one
// that is being typed in.
let drawn = sectionsOf(main);

function sectionsOf(element) {
  return new Map([...element.children].map((section) => [section.id, section.outerHTML]));
}

async function refresh() {
  const notice = document.getElementById("disconnected");
  try {
    const reply = await fetch(main.dataset.live, { headers: { "X-Refresh": "1" } });
    notice.hidden = reply.status !== 403;
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
    if (document.querySelector("form[aria-busy]")) return; // its answer is on the way, and must not be overtaken
    if (fresh && fresh.dataset.live !== main.dataset.live) return location.replace(main.dataset.live);
    if (fresh) redraw(fresh);
  } catch {
    notice.hidden = false;
  }
  setTimeout(refresh, 1000);
}

function redraw(fresh) {
  const sections = sectionsOf(fresh);
  const focused = document.activeElement.id;
  const open = [...main.querySelectorAll("details[open][id]")].map((details) => details.id);
  const typedIn = document.activeElement.matches("[type=text], [type=password]") && document.activeElement.closest("main > *");
  if (typedIn && sections.has(typedIn.id)) sections.set(typedIn.id, drawn.get(typedIn.id));
  for (const section of [...main.children]) {
    if (sections.get(section.id) !== drawn.get(section.id)) section.remove();
  }
  [...fresh.children].forEach((section, place) => {
    if (sections.get(section.id) !== drawn.get(section.id)) main.insertBefore(section, main.children[place] ?? null);
  });
  drawn = sections;
  for (const id of open) document.getElementById(id)?.setAttribute("open", "");
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  const announcer = document.getElementById("announcer");
  if (announcer.textContent !== fresh.dataset.says) announcer.textContent = fresh.dataset.says;
}

if (main.dataset.live) setTimeout(refresh, 700);

// 2. A small text file, such as an invitation, is read into its box by the browser.
document.addEventListener("change", ({ target }) => {
  const [file] = target.files ?? [];
  if (!file) return;
  const box = document.getElementById(target.dataset.into);
  const reader = new FileReader(); // it heeds a byte-order mark, which File.text() does not
  reader.onload = () => {
    box.value = reader.result;
    box.dispatchEvent(new Event("input", { bubbles: true }));
    if ("submit" in target.dataset) box.form.requestSubmit();
  };
  reader.readAsText(file.slice(0, Number(target.dataset.most)));
});

// 3. A remedy's link opens and focuses its control, and a form shows that it has been sent.
document.addEventListener("click", ({ target }) => {
  const control = target.dataset?.control && document.getElementById(target.dataset.control);
  if (!control) return;
  control.closest("details")?.setAttribute("open", "");
  setTimeout(() => control.focus());
});

document.addEventListener("submit", (event) => {
  if (event.target.ariaBusy === "true") return event.preventDefault();
  event.target.ariaBusy = "true";
  event.submitter?.classList.add("working");
});

addEventListener("pageshow", (event) => event.persisted && location.reload());

// 4. Pivotlink is told that a passphrase is being typed, but not which, so that no reload loses the wish for one.
document.addEventListener("input", ({ target }) => {
  const part = target.type === "password" && target.closest("[data-tell]");
  if (part && navigator.sendBeacon(part.dataset.tell)) delete part.dataset.tell;
});

// 5. Pivotlink is told the choice of encoding as it is made, so that neither a reload nor Back loses it.
document.addEventListener("change", ({ target }) => {
  const part = target.closest("[data-keep]");
  if (part) navigator.sendBeacon(part.dataset.keep, new URLSearchParams({ [target.name]: target.value }));
});

// 6. Pivotlink is sent a form as it is typed, without any passphrase, and shows it again until it has done its work.
document.addEventListener("input", ({ target }) => {
  if (!target.form) return;
  const body = new URLSearchParams(new FormData(target.form));
  for (const name of ["passphrase", "again"]) body.delete(name);
  const { root } = document.body.dataset;
  const path = target.form.getAttribute("action").slice(root.length).split("?")[0];
  const address = `${root}/drafts${path}?at=${Date.now() / 1000}`;
  // A beacon outlives the screen, but must be small.
  if (!navigator.sendBeacon(address, body)) fetch(address, { method: "POST", body }).catch(() => {});
});

// So a screen that came of posting its own form can be fetched afresh by a reload or by Back, without posting again.
if ([...document.forms].some((form) => form.getAttribute("action").split("?")[0] === location.pathname)) {
  history.replaceState(null, "", location.href);
}
