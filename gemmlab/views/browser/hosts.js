// The two places where a viewer runs: in a widget, and in a page with no Python behind it.

import { Viewer } from "./viewer.js";

/** @param {Themes} themes */
export function widgetFor(themes) {
  return {
    /** @param {{model: WidgetModel, el: HTMLElement}} widget */
    render({ model, el }) {
      /**
       * Jupyter sends one change at a time and keeps only the newest, so a drag cannot pile up.
       * @type {(name: "request" | "notice", state: object) => void}
       */
      const send = (name, state) => {
        model.set(name, { ...state, serial: model.get("scene").serial });
        model.save_changes();
      };
      /** @type {Host} */
      const host = {
        canMove: true,
        offers: () => true,
        request: (state) => send("request", state),
        notify: (state) => send("notice", state),
      };
      const viewer = new Viewer(el, model.get("scene"), host, themes);
      const update = () => viewer.show(model.get("scene"));
      model.on("change:scene", update);
      return () => {
        model.off("change:scene", update);
        viewer.close();
      };
    },
  };
}

/** @param {Themes} themes */
export function mountEmbedded(themes) {
  for (const element of document.querySelectorAll(".gemmlab-embed")) {
    if (!(element instanceof HTMLElement) || element.querySelector(".gemmlab")) continue;
    /** @type {Scene[]} */
    const scenes = JSON.parse(element.querySelector("script")?.textContent ?? "");
    /** @type {(options: Record<string, number>) => Scene | undefined} */
    const sceneFor = (options) =>
      scenes.find(({ controls }) =>
        controls.every(
          ({ name, value, count }) => value === Math.min(options[name] ?? 0, count - 1),
        ),
      );
    /** @type {Host} */
    const host = {
      canMove: false,
      notify: () => {},
      offers: (options) => sceneFor(options) !== undefined,
      request: ({ options }) => viewer.show(sceneFor(options) ?? viewer.scene),
    };
    const viewer = new Viewer(element, scenes[0], host, themes);
  }
}
