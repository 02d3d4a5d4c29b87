// Pictures are drawn on canvases, because an <img> could not send the key and the page's policy allows it no blob.

import { file } from "./api.js";
import { button, fill, h, icon } from "./dom.js";

const [MOST, LONGEST_SIDE] = [5, 1536];
/** Characters of base64 for one picture, so that five fit in a request. */
const LONGEST_URL = 750_000;

function draw(canvas, image) {
  const scale = Math.min(1, LONGEST_SIDE / Math.max(image.width, image.height));
  [canvas.width, canvas.height] = [image.width, image.height].map((side) => Math.max(1, Math.round(side * scale)));
  const pen = Object.assign(canvas.getContext("2d"), { fillStyle: "white", imageSmoothingQuality: "high" });
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.drawImage(image, 0, 0, canvas.width, canvas.height);
  image.close();
  return canvas;
}

/** The stored pictures of a run's thread. A press shows one at full size. */
export const gallery = (run, pictures, label) => pictures.length > 0 && h("div.pictures", pictures.map((it, place) => {
  const canvas = h("canvas", { width: it.width, height: it.height });
  const frame = h("button.picture", { type: "button", "aria-label": `${label} ${place + 1}`, "aria-pressed": "false",
    onclick: () => frame.setAttribute("aria-pressed", frame.getAttribute("aria-pressed") === "false") }, canvas);
  file(`runs/${run}/pictures/${it.id}`).then(createImageBitmap).then((image) => draw(canvas, image), (error) => fill(frame, error.message));
  return frame;
}));

function encoded(canvas) {
  for (let quality = 0.9; ; quality -= 0.15) {
    const url = canvas.toDataURL("image/jpeg", quality);
    if (url.length <= LONGEST_URL || quality < 0.2) return url;
  }
}

/** The pictures of a message that is being written. They are scaled down here, so a phone's photo fits in a request. */
export function tray(words, complain) {
  let [held, reading] = [[], Promise.resolve()];
  const element = h("div.pictures.tray");
  const chooser = h("input", { type: "file", accept: "image/*", multiple: true, hidden: true,
    onchange: () => (add([...chooser.files]), (chooser.value = "")) });
  const attach = h("button.quiet.attach", { type: "button", "aria-label": words.chat_attach, title: words.chat_attach, onclick: () => chooser.click() },
    icon("M4 5h16v14H4zM4 16l5-5 4 4 2-2 5 5M15.5 9h.01"));

  function hold(canvases) {
    held = canvases;
    fill(element, held.map((canvas, place) => {
      const remove = button("remove", "✕", () => (hold(held.filter((one) => one !== canvas)), attach.focus()));
      remove.setAttribute("aria-label", `${words.chat_remove}: ${words.chat_picture} ${place + 1}`);
      return h("div.picture", canvas, remove);
    }));
  }

  function add(files) {
    complain();
    for (const one of files) {
      reading = reading.then(async () => {
        if (held.length >= MOST) return complain(words.many_files);
        const image = await createImageBitmap(one).catch(() => null);
        if (image) hold([...held, draw(h("canvas"), image)]);
        else complain(words.unreadable_picture.replace("{name}", () => one.name));
      });
    }
  }

  /** Empties it, and gives what it held: to show, to send, and to put back if that fails. */
  async function take() {
    await reading;
    const taken = held;
    hold([]);
    return { shown: taken.length > 0 && h("div.pictures", taken.map((canvas) => h("div.picture", canvas))),
      urls: taken.map(encoded), back: () => hold([...taken, ...held].slice(0, MOST)) };
  }

  return { element, controls: [chooser, attach], add, take };
}
