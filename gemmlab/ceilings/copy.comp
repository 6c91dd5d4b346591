// A copy in 16-byte pieces. A workgroup takes one stretch of memory, its items side by side.

layout(local_size_x = LOCAL_X) in;
layout(std430, binding = 0) restrict readonly buffer Source { uvec4 source[]; };
layout(std430, binding = 1) restrict writeonly buffer Target { uvec4 target[]; };

void main() {
    int first = int(gl_WorkGroupID.x) * LOCAL_X * PIECES + int(gl_LocalInvocationID.x);
    for (int piece = 0; piece < PIECES; piece++)
        target[first + piece * LOCAL_X] = source[first + piece * LOCAL_X];
}
