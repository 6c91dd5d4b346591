import { BLANK, LIGHT } from "./grid.js";
import { brief } from "./text.js";

/** @import { Grid } from "./grid.js" */
/** @typedef {(row: number, column: number) => boolean} Test */

const SMALLEST_LABELLED_CELL = 21;
const SMALLEST_LETTERED_LANE = 10;

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Grid} grid
 * @param {number} cell the side of a sample, in CSS pixels
 * @param {Theme} theme
 * @param {Uint8Array} [lights]
 */
export function paint(canvas, grid, cell, theme, lights) {
  const painter = new Painter(canvas, grid, cell, theme);
  const { fill, hatched, edges } = grid.rasters;
  /** @type {(row: number, column: number) => number} */
  const light = (r, c) => lights?.[r * grid.columns + c] ?? LIGHT.none;
  /** @type {(row: number, column: number) => number} */
  const shown = (r, c) => (light(r, c) >= LIGHT.groupEver ? light(r, c) : fill(r, c));

  painter.fills(shown);
  painter.hatching((r, c) => hatched(r, c) > 0);
  /** @type {[string, number, number][]} colour, width and opacity, by weight */
  const styles = [
    [theme.paper, 1, 0.6],
    [theme.ink, 1, cell < 8 ? 0.25 : 0.5],
    [theme.ink, cell < 6 ? 1 : 2, 0.9],
  ];
  styles.forEach((style, i) => {
    painter.lines(
      (r, c) => c < grid.columns && r < grid.rows && (edges(r, c) & 3) === i + 1,
      (r, c) => c < grid.columns && r < grid.rows && edges(r, c) >> 2 === i + 1,
      ...style,
    );
  });
  painter.outline((r, c) => fill(r, c) !== BLANK, theme.muted, 1);
  painter.labels(shown);
  if (!lights) return;
  if (lights.includes(LIGHT.framed)) {
    painter.outline((r, c) => light(r, c) !== LIGHT.none, theme.group, cell < 6 ? 3 : 4);
  }
  /** @type {Test} */
  const isSelected = (r, c) => light(r, c) === LIGHT.itemNow || light(r, c) === LIGHT.spot;
  if (lights.includes(LIGHT.spot)) painter.outline(isSelected, theme.paper, 5);
  painter.outline(isSelected, theme.ink, cell < 6 && !lights.includes(LIGHT.spot) ? 1 : 2);
}

/** Works in device pixels, so that lines are sharp at any zoom. */
class Painter {
  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Grid} grid
   * @param {number} cell
   * @param {Theme} theme
   */
  constructor(canvas, grid, cell, theme) {
    this.grid = grid;
    this.cell = cell;
    this.theme = theme;
    this.scale = window.devicePixelRatio;
    this.width = canvas.width = this.at(grid.columns);
    this.height = canvas.height = this.at(grid.rows);
    canvas.style.width = `${canvas.width / this.scale}px`;
    canvas.style.height = `${canvas.height / this.scale}px`;
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  }

  /** @param {number} sample */
  at(sample) {
    return Math.round(sample * this.cell * this.scale);
  }

  /**
   * Calls `draw` for each stretch of a row over which `key` stays the same.
   * @template T
   * @param {(row: number, column: number) => T} key
   * @param {(key: T, x: number, y: number, width: number, height: number) => void} draw
   */
  stretches(key, draw) {
    const { rows, columns } = this.grid;
    for (let row = 0; row < rows; row++) {
      const [y, height] = [this.at(row), this.at(row + 1) - this.at(row)];
      for (let start = 0, stop = 1; start < columns; start = stop++) {
        const current = key(row, start);
        while (stop < columns && key(row, stop) === current) stop++;
        draw(current, this.at(start), y, this.at(stop) - this.at(start), height);
      }
    }
  }

  /** @param {(row: number, column: number) => number} fill */
  fills(fill) {
    this.stretches(fill, (number, ...rectangle) => {
      this.context.fillStyle = this.theme.fills[number];
      this.context.fillRect(...rectangle);
    });
  }

  /** @param {Test} isHatched */
  hatching(isHatched) {
    const side = Math.round(7 * this.scale);
    const tile = new OffscreenCanvas(side, side);
    const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (tile.getContext("2d"));
    Object.assign(pen, { strokeStyle: this.theme.muted, globalAlpha: 0.6, lineWidth: this.scale });
    for (const shift of [-side, 0, side]) {
      pen.moveTo(shift, side);
      pen.lineTo(shift + side, 0);
    }
    pen.stroke();
    this.context.fillStyle = /** @type {CanvasPattern} */ (
      this.context.createPattern(tile, "repeat")
    );
    this.stretches(isHatched, (hatch, ...rectangle) => {
      if (hatch) this.context.fillRect(...rectangle);
    });
  }

  /**
   * The tests are also asked about one row and one column past the last.
   * @param {Test} hasLeft
   * @param {Test} hasTop
   * @param {string} colour
   * @param {number} width
   */
  lines(hasLeft, hasTop, colour, width, opacity = 1) {
    const { context, grid } = this;
    const thick = Math.max(Math.round(width * this.scale), 1);
    /** @type {(sample: number, end: number) => number} kept inside the canvas */
    const from = (sample, end) =>
      Math.min(Math.max(this.at(sample) - (thick >> 1), 0), end - thick);
    /** @type {(isOn: (i: number) => boolean, count: number, draw: (a: number, b: number) => void) => void} */
    const eachRun = (isOn, count, draw) => {
      for (let start = 0; start < count; start++) {
        if (!isOn(start)) continue;
        let stop = start + 1;
        while (stop < count && isOn(stop)) stop++;
        draw(start, stop);
        start = stop;
      }
    };
    /** @type {(r0: number, c0: number, r1: number, c1: number) => void} */
    const bar = (r0, c0, r1, c1) => {
      const [x, y] = [from(c0, this.width), from(r0, this.height)];
      context.fillRect(x, y, from(c1, this.width) - x + thick, from(r1, this.height) - y + thick);
    };
    Object.assign(context, { fillStyle: colour, globalAlpha: opacity });
    for (let c = 0; c <= grid.columns; c++) {
      eachRun(
        (r) => hasLeft(r, c),
        grid.rows,
        (start, stop) => bar(start, c, stop, c),
      );
    }
    for (let r = 0; r <= grid.rows; r++) {
      eachRun(
        (c) => hasTop(r, c),
        grid.columns,
        (start, stop) => bar(r, start, r, stop),
      );
    }
    context.globalAlpha = 1;
  }

  /**
   * @param {Test} isInside
   * @param {string} colour
   * @param {number} width
   */
  outline(isInside, colour, width) {
    const { rows, columns } = this.grid;
    /** @type {Test} */
    const has = (r, c) => r >= 0 && c >= 0 && r < rows && c < columns && isInside(r, c);
    this.lines(
      (r, c) => has(r, c) !== has(r, c - 1),
      (r, c) => has(r, c) !== has(r - 1, c),
      colour,
      width,
    );
  }

  /**
   * Values where they fit, and the letters of a texel's lanes.
   * @param {(row: number, column: number) => number} fill
   */
  labels(fill) {
    const { context, grid, cell } = this;
    const values = cell >= SMALLEST_LABELLED_CELL ? grid.rasters.value : undefined;
    const letters = grid.data.texels && cell >= SMALLEST_LETTERED_LANE && (!values || cell >= 28);
    if (!values && !letters) return;
    Object.assign(context, { textAlign: "center", textBaseline: "middle" });
    /** @type {(text: string, size: number, row: number, column: number) => void} */
    const write = (text, size, row, column) => {
      context.font = `${size * this.scale}px system-ui, sans-serif`;
      context.fillText(text, this.at(column), this.at(row), 0.88 * cell * this.scale);
    };
    for (let r = 0; r < grid.rows; r++) {
      for (let c = 0; c < grid.columns; c++) {
        if (!grid.holdsCell(r, c)) continue;
        context.fillStyle = this.theme.labels[fill(r, c)];
        if (values) write(brief(values(r, c)), Math.min(0.42 * cell, 13), r + 0.56, c + 0.5);
        if (!letters) continue;
        const letter = "RGBA"[grid.rasters["index.lane"](r, c)];
        context.globalAlpha = 0.65;
        if (values) write(letter, 8, r + 0.2, c + 0.18);
        else write(letter, Math.min(0.62 * cell, 12), r + 0.55, c + 0.5);
        context.globalAlpha = 1;
      }
    }
  }
}
