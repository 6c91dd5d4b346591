// Serial reduction: X[row, i] -> Y[row]. Each work-item walks one row from end to end.
//
// One long row keeps one item busy and the rest of the device idle. The running total also
// grows far beyond its terms, so this order rounds worst: in half, 2048 + 1 is 2048.

uniform int rows, row_length;
layout(std430, binding = 0) readonly buffer BufferX { stored X[]; };
layout(std430, binding = 1) writeonly buffer BufferY { float Y[]; };

void main() {
    int row = GLOBAL_ID.x;
    if (row >= rows) return;

    real total = real(IDENTITY);
    for (int i = 0; i < row_length; i++) total = JOIN(total, LOAD(X, row * row_length + i));

    Y[row] = FINISH(float(total));
}
