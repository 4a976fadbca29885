// A question may slide under a finger that is on its way to another, whose buttons were in the same places.

const REACTION_MS = 800;
const movedAt = new WeakMap();

export const questions = () => [...document.querySelectorAll("form.question")];

export function notePlacesTaken(before) {
  questions().forEach((form, place) => before[place] && before[place] !== form && movedAt.set(form, Date.now()));
}

export const hasJustMoved = (form) => Math.abs(Date.now() - movedAt.get(form)) < REACTION_MS;
