// Makes the page like a newer copy of it by changing only what differs, so that focus, scrolling and typing survive.

const FIELDS = "input:not([type=hidden]), textarea, select";

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (old.hasAttribute("data-still")) {
    if (old.hasAttribute("data-outdated")) revive(old);
  } else if (!old.isEqualNode(fresh)) {
    copyAttributes(old, fresh);
    morphChildren(old, fresh);
  }
}

export function fieldsOf(element) {
  return [...element.querySelectorAll(FIELDS)];
}

function copyAttributes(old, fresh) {
  const isTheReaders = (name) => name === "open"; // whether a section is unfolded
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && !isTheReaders(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && !isTheReaders(name)) old.setAttribute(name, value);
  }
}

// A node with an id is the same only as the one with that id. Others pair off in order, by their tags.
function keyOf(node) {
  const id = node.getAttribute?.("id");
  return id ? `#${id}` : node.nodeName;
}

function morphChildren(old, fresh) {
  const unpaired = new Map();
  for (const child of [...old.childNodes].reverse()) {
    unpaired.get(keyOf(child))?.push(child) ?? unpaired.set(keyOf(child), [child]);
  }
  const pairs = [...fresh.childNodes].map((child) => [unpaired.get(keyOf(child))?.pop(), child]);
  for (const leftover of [...unpaired.values()].flat()) retire(leftover);

  // An element that is moved loses the focus, so only text is moved to make room.
  let next = old.firstChild;
  for (const [known, child] of pairs) {
    if (known?.nodeType === Node.ELEMENT_NODE) {
      while (next && next !== known && !staysInOrder(next)) next = next.nextSibling;
    }
    if (known && known === next) next = next.nextSibling;
    else old.insertBefore(known ?? child, next);
    if (known) morph(known, child);
  }
}

function staysInOrder(node) {
  return node.nodeType === Node.ELEMENT_NODE && !node.hasAttribute("data-outdated");
}

// A form that is no longer needed stays for as long as something is typed in it.
function retire(node) {
  const holdsWords = node.nodeName === "FORM" && fieldsOf(node).some((it) => it.type === "textarea" && it.value.trim());
  if (!holdsWords) {
    node.remove();
  } else if (!node.hasAttribute("data-outdated")) {
    node.setAttribute("data-outdated", "");
    for (const button of node.querySelectorAll("button")) button.disabled = true;
    const note = Object.assign(document.createElement("p"), { className: "notice", role: "status" });
    note.textContent = "This has moved on while you typed. Your words stay here until you leave the page.";
    node.prepend(note);
  }
}

// It is needed after all, as when the page was away for an outage.
function revive(form) {
  form.removeAttribute("data-outdated");
  for (const button of form.querySelectorAll("button")) button.disabled = false;
  form.firstChild.remove();
}
