// Markers too small to show a shape, as points: several times cheaper than quads on software GL.

#ifdef VERTEX

uniform vec3 screen;  // width and height in pixels, and pixels per point
in vec3 place;  // middle and radius, in points
in vec4 fill;
flat out vec4 inner;
flat out float radius;

void main() {
    radius = place.z * screen.z;
    gl_Position = vec4((place.xy * screen.z / screen.xy * 2.0 - 1.0) * vec2(1, -1), 0, 1);
    gl_PointSize = 2.0 * radius + 0.5;
    inner = fill;
}

#else

flat in vec4 inner;
flat in float radius;
out vec4 color;

void main() {
    float d = length(gl_PointCoord - 0.5) * (2.0 * radius + 0.5) - radius;
    color = vec4(inner.rgb, inner.a * clamp(0.5 - d, 0.0, 1.0));
}

#endif
