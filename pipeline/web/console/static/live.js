// Keeps each [data-live] part of a page up to date, and leaves alone one in which somebody is deciding.

const EVERY_MS = 5000;
const stale = document.getElementById("stale");

// A note such as "Approved" belongs to this visit, not to a reload or a copied link.
const address = new URL(location);
address.searchParams.delete("done");
history.replaceState(null, "", address);

function renew(fresh) {
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    const inUse = part.querySelector("details[open], :active");
    if (part.isConnected && next && !inUse && !part.isEqualNode(next)) part.replaceWith(next);
  }
}

async function refresh() {
  try {
    const answer = await fetch(address, { signal: AbortSignal.timeout(4 * EVERY_MS) });
    if (answer.redirected) return location.reload();
    stale.hidden = answer.ok;
    if (answer.ok) renew(new DOMParser().parseFromString(await answer.text(), "text/html"));
  } catch {
    stale.hidden = false;
  }
}

async function follow() {
  if (!document.hidden) await refresh();
  setTimeout(follow, EVERY_MS);
}

if (document.querySelector("[data-live]")) {
  setTimeout(follow, EVERY_MS);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}

document.addEventListener("reset", (event) => event.target.closest("details")?.removeAttribute("open"));
