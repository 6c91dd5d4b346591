/**
 * HTML from Python whose buttons answer: `data-action` is sent back with `data-value`, and
 * `data-copy` goes to the clipboard. One panel of each explorer also looks after the whole: it
 * tells Python whether the page is dark and when the explorer leaves it, and keeps keys from the
 * notebook.
 */

/** @param {Element} el */
function isDark(el) {
  const [red, green, blue] = (getComputedStyle(el).color.match(/[\d.]+/g) ?? []).map(Number);
  return red + green + blue > 384;
}

/**
 * In a menu, "m" means "mixed"; to JupyterLab it would mean "turn this cell into Markdown".
 * @param {Event} event
 */
function keepPlainKeys(event) {
  if (!(event instanceof KeyboardEvent) || event.ctrlKey || event.metaKey) return;
  if (event.key !== "Escape" && !(event.shiftKey && event.key === "Enter")) event.stopPropagation();
}

/** @param {{model: any, el: HTMLElement}} context */
function render({ model, el }) {
  const removed = new AbortController();
  const { signal } = removed;
  let pressed = false;
  let shown = "";

  function draw() {
    // A button that is replaced between press and release never gets its click.
    if (pressed || shown === model.get("html")) return;
    const focused = el.querySelector("button:focus");
    el.innerHTML = shown = model.get("html");
    if (!(focused instanceof HTMLElement)) return;
    const { action, value } = focused.dataset;
    [...el.querySelectorAll("button")]
      .find(({ dataset }) => dataset.action === action && dataset.value === value)
      ?.focus({ preventScroll: true });
  }

  function release() {
    pressed = false;
    setTimeout(draw);
  }

  function attend() {
    if (!el.isConnected) return;
    el.closest(".gx-explorer")?.addEventListener("keydown", keepPlainKeys, { signal });
    model.set("dark", isDark(el));
    model.save_changes();
  }

  /** @param {MouseEvent} event */
  function click({ target }) {
    const button = target instanceof Element && target.closest("button");
    if (!button) return;
    const { action, value, copy } = button.dataset;
    if (action) model.send({ action, value: value ?? "" });
    // Only secure pages have a clipboard. The code is shown too, so it can be copied by hand.
    if (copy) navigator.clipboard?.writeText(copy).then(() => (button.textContent = "Copied"));
  }

  el.classList.add("gx-panel");
  el.addEventListener("click", click, { signal });
  el.addEventListener("pointerdown", () => (pressed = true), { signal });
  for (const type of ["pointerup", "pointercancel", "contextmenu"]) {
    window.addEventListener(type, release, { signal, capture: true });
  }
  const theme = new MutationObserver(attend);
  const attached = new ResizeObserver(attend);
  if (model.get("attends")) {
    theme.observe(document.body, { attributes: true });
    attached.observe(el);
    // The colours arrive with the theme's style sheet, which can be after the body's attributes.
    document.addEventListener("load", attend, { signal, capture: true });
    model.send({ action: "shown", value: "" });
  }
  model.on("change:html", draw);
  draw();
  return () => {
    removed.abort();
    theme.disconnect();
    attached.disconnect();
    if (model.get("attends")) model.send({ action: "removed", value: "" });
  };
}

export default { render };
