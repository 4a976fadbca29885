// What is typed into a form outlasts a reload, and a look at another page, for as long as the tab does.

import { fieldsOf } from "./morph.js";

const nameOf = (field) => `draft ${field.form.getAttribute("action")} ${field.id}`;
const isWorthKeeping = (field) => field.form?.method === "post" && ["text", "textarea"].includes(field.type);

export function keepDraft(field) {
  if (isWorthKeeping(field)) sessionStorage[nameOf(field)] = JSON.stringify([field.defaultValue, field.value]);
}

// The draft of an edit is dropped if the text that it began from has changed since.
export function restoreDrafts(page) {
  for (const field of fieldsOf(page).filter(isWorthKeeping)) {
    const [beganFrom, typed] = JSON.parse(sessionStorage[nameOf(field)] ?? "[]");
    if (beganFrom === field.defaultValue && field.value === beganFrom) field.value = typed;
  }
}

export function discardDrafts(form) {
  for (const field of fieldsOf(form)) sessionStorage.removeItem(nameOf(field));
  form.reset();
}
