/** @import { Grid } from "./grid.js" */

const STACK_GAP = 14;
const HEADING_HEIGHT = 36;

/**
 * Python sizes cells for a 1280-pixel screen; this is how much larger or smaller they can be here.
 * @param {Grid[][]} stacks
 * @param {number} width 0 while the view is hidden
 * @param {number} height NaN for no limit
 */
export function scaleToFit(stacks, width, height) {
  let scale = Math.min(Math.max(window.innerHeight / 800, 1), 1.5);
  for (; width && scale > 0.3; scale *= 0.98) {
    const sizes = stacks.map((stack) => stackSize(stack, scale));
    const across = sizes.reduce((sum, size) => sum + size[1] + STACK_GAP, -STACK_GAP);
    if (across <= width && !sizes.some((size) => size[0] > height)) break;
  }
  return scale;
}

/**
 * @param {Grid[]} stack
 * @param {number} scale
 * @returns {Pair} height and width
 */
function stackSize(stack, scale) {
  const indent = Math.max(...stack.map(({ data }) => data.margins.left));
  let [height, width] = [0, 0];
  for (const grid of stack) {
    const { cell, margins, least_width } = grid.data;
    const [high, wide] = grid.sides(cell * scale);
    height += HEADING_HEIGHT + margins.top + grid.rows * high + margins.bottom;
    width = Math.max(width, indent + grid.columns * wide + margins.right, least_width);
  }
  return [height, width];
}
