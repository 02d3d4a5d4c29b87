// The forms of a card: an edit, made from the tool's schema, and a denial.

import { h } from "./dom.js";

const TRUTHS = { true: "Yes", false: "No" };
const labelled = (text, control, hint) => h("label", text, control, hint && h("small", hint));

function control(field) {
  if (field.choices.length) {
    const values = new Set([...(field.optional ? [""] : []), field.text, ...field.choices]);
    return h("select", [...values].map((value) => h("option", { value }, (field.kind === "boolean" ? TRUTHS[value] : value) || "(none)")));
  }
  if (field.kind === "json") return h("textarea.json", { spellcheck: "false" });
  // Not type=number, which would refuse "$25" and "25,50".
  const inputmode = field.kind !== "text" && !field.text.startsWith("-") && "decimal";
  return h(/[\r\n]|.{80}/.test(field.text) ? "textarea" : "input", { spellcheck: "false", autocomplete: "off", inputmode });
}

export function edit(it) {
  const answer = it.kind === "answer";
  const fields = it.fields.map((field) => {
    const input = Object.assign(answer ? h("textarea") : control(field), { value: field.text });
    return { ...field, input, was: input.value };
  });
  const hint = (field) => [field.about, field.kind === "json" && "As JSON.", field.optional && !field.choices.length && "Optional."].filter(Boolean).join(" ");
  const changed = () => fields.filter((one) => one.input.value !== one.was);
  return {
    fields: fields.map((one) => (answer
      ? labelled("Your answer", one.input, "The customer reads exactly this. It is recorded as your words.")
      : labelled(one.name, one.input, hint(one)))),
    kind: "primary",
    label: answer ? "Release my answer" : "Approve with edits",
    decision: () => ({ approve: true, edits: Object.fromEntries(changed().map((one) => [one.name, one.input.value])) }),
  };
}

export function denial(it, label) {
  const [note, tell, again] = [h("input", { maxlength: 1000 }), h("input", { maxlength: 2000 }), h("input", { type: "checkbox" })];
  const staff = !it.own && it.status === "waiting";
  const heard = it.status === "unknown" || it.kind === "hold" || it.tool === "let_worker_go_on" || (it.kind === "answer" && !it.repeatable)
    ? ["Note for the ledger (optional)", ""]
    : [`Note for ${it.worker} (optional)`, it.kind === "answer" ? "It reads this before it next answers in this chat." : "It reads this now, and may pass it on."];
  return {
    fields: [
      labelled(heard[0], note, heard[1]),
      staff && labelled("Message to the customer (optional)", tell, "They read it word for word."),
      staff && it.repeatable && h("label.tick", again, it.kind === "answer" ? `Have ${it.worker} write a new answer now` : "The customer may ask for this again"),
    ],
    kind: "danger",
    label,
    decision: () => ({ approve: false, note: note.value, tell: tell.value, again: again.checked }),
  };
}
