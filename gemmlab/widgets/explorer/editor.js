/** A monospace text area with line numbers, since compilers name lines. Ctrl+Enter runs it. */

/** @param {{model: any, el: HTMLElement}} context */
function render({ model, el }) {
  const numbers = document.createElement("pre");
  const area = document.createElement("textarea");
  numbers.ariaHidden = "true";
  area.ariaLabel = "Kernel source";
  area.spellcheck = false;
  area.wrap = "off";

  function number() {
    numbers.textContent = area.value
      .split("\n")
      .map((_, line) => line + 1)
      .join("\n");
    numbers.scrollTop = area.scrollTop;
  }

  function show() {
    if (area.value !== model.get("text")) area.value = model.get("text");
    number();
  }

  function typed() {
    model.set("text", area.value);
    model.save_changes();
  }

  area.addEventListener("input", typed);
  area.addEventListener("scroll", () => (numbers.scrollTop = area.scrollTop));
  area.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    event.stopPropagation(); // or Ctrl+Enter would run the notebook's cell
    if (event.ctrlKey || event.metaKey || event.shiftKey) {
      model.send({ run: area.value });
      return;
    }
    const line = area.value.slice(0, area.selectionStart).split("\n").at(-1) ?? "";
    // Unlike `setRangeText`, this keeps the browser's undo history.
    document.execCommand("insertText", false, `\n${line.match(/^[ \t]*/)?.[0]}`);
  });
  el.classList.add("gx-editor");
  el.append(numbers, area);
  model.on("change:text", show);
  show();
}

export default { render };
