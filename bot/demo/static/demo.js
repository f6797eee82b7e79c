// Makes SimCord's page behave as a chat: Enter sends, typing goes to the box, answers come into view.

const [form, box, send, timeline, messages] = [
  "channel-composer", "channel-composer-input", "send-message", "channel-timeline", "channel-message-list",
].map((id) => document.getElementById(id));

// The server chooses the zone of every time on the page, and SimCord's requests do not name one.
document.cookie = `gofer-zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; SameSite=Strict`;

// SimCord drops what is sent while its last request is still on the way.
let isHeld = false;
form.addEventListener("submit", (event) => {
  event.preventDefault();
  isHeld = send.disabled;
  if (isHeld) event.stopImmediatePropagation();
}, true);
new MutationObserver(() => {
  if (isHeld && !send.disabled) setTimeout(() => isHeld && form.requestSubmit());
}).observe(send, { attributeFilter: ["disabled"] });

// Enter only picks from the list of commands. One that is typed in full and lacks nothing runs.
document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.target !== box) return;
  const { draft } = window.simcordPreview.commandPicker;
  if (draft?.submittable && box.value.trim().toLowerCase() === `/${draft.invocation}`) form.requestSubmit();
});

// Enter on a group's bare name would pick its first command. The name is sent, to get them listed.
document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.target !== box) return;
  const name = box.value.trim().toLowerCase().slice(1);
  // A command's key is its id and its path, such as "123:settings.show".
  const { entryKeys, activeEntryKey } = window.simcordPreview.commandPicker;
  const hasMovedInList = activeEntryKey !== entryKeys[0];
  if (hasMovedInList || !entryKeys.some((key) => key.includes(`:${name}.`))) return;
  event.preventDefault();
  event.stopImmediatePropagation();
  form.requestSubmit();
}, true);

// After a command is picked or sent, the focus is on something that takes no text.
function typeInTheBox() {
  if (document.activeElement.matches(".command-chip") && !form.querySelector(".command-pill")) {
    form.querySelector(".command-context-close").click();
    box.value += " ";
  } else if (document.activeElement === document.body) box.focus();
}
document.addEventListener("paste", typeInTheBox, true);
document.addEventListener("keydown", (event) => {
  if (event.key.length === 1 && !event.ctrlKey && !event.metaKey) typeInTheBox();
}, true);

// The newest message is followed as it grows, from its first line if it is taller than the window.
let newest = null;
let isFollowing = true;
function follow() {
  const last = messages.lastElementChild;
  isFollowing ||= last !== newest;
  newest = last;
  if (!last || !isFollowing) return;
  timeline.scrollTop += last.getBoundingClientRect().top - timeline.getBoundingClientRect().top;
  // SimCord returns to the place that it last heard of.
  timeline.dispatchEvent(new Event("scroll"));
}
const sizes = new ResizeObserver(follow);
sizes.observe(messages);
sizes.observe(timeline);
new MutationObserver(follow).observe(messages, { childList: true });
for (const name of ["wheel", "touchmove", "pointerdown", "keydown"]) {
  timeline.addEventListener(name, (event) => {
    isFollowing = name === "pointerdown" && Boolean(newest?.contains(event.target));
  }, { passive: true });
}
