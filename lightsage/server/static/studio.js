// While a page's #live part says data-follow, it is loaded again. Focus stays where it was.
const controls = () => [...document.querySelectorAll("#live a, #live button, #live summary")];
const identity = (control) => control.getAttribute("href") ?? control.textContent;

async function refresh(live) {
  const answer = await fetch(location.href);
  if (answer.redirected) return location.reload();
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const fresh = page.getElementById("live");
  if (!fresh || fresh.outerHTML === live.outerHTML || !getSelection().isCollapsed) return;
  const focused = controls().includes(document.activeElement) && identity(document.activeElement);
  live.replaceWith(fresh);
  controls().find((control) => identity(control) === focused)?.focus({ preventScroll: true });
}

async function follow() {
  const live = document.querySelector("#live[data-follow]");
  if (!live) return;
  const began = performance.now();
  if (!document.hidden) await refresh(live).catch(() => {});
  // A page that is slow to make is asked for less often.
  setTimeout(follow, Math.max(1000, 5 * (performance.now() - began)));
}

setTimeout(follow, 500);
