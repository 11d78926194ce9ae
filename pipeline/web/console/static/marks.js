// Marks an alarm in place, so that the list does not move and its pictures are not fetched again.

async function mark(form, button) {
  const tile = form.closest(".tile");
  const answer = await fetch(form.action, { method: "POST", body: new URLSearchParams(new FormData(form, button)) });
  if (new URL(answer.url).pathname === "/login") return location.assign(answer.url);
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  if (!answer.ok) throw new Error(page.getElementById("cause")?.textContent ?? `The hub answered ${answer.status}.`);
  document.getElementById("rates").replaceWith(page.getElementById("rates"));
  const marked = page.getElementById(tile.id);
  if (marked) tile.replaceChildren(tile.firstElementChild, ...[...marked.children].slice(1));
  else tile.remove();
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  mark(event.target, event.submitter).catch((error) => alert(`The alarm was not marked. ${error.message}`));
});
