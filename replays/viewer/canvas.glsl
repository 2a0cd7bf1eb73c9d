// Every shape and string is a quad. Shapes are cut out by their signed distance, in pixels.

#ifdef VERTEX

uniform vec3 screen;  // width and height in pixels, and pixels per point
in vec2 corner;
in vec4 place;  // middle and half size, in points
in vec4 style;  // angle, shape, width of the edge, and a box's corner radius or a marker's shine
in vec4 fill;
in vec4 edge;  // for text, where it lies in the atlas
out vec2 at;
flat out vec2 extent;
flat out vec3 form;
flat out vec4 inner;
flat out vec4 outer;

void main() {
    extent = place.zw * screen.z;
    at = corner * (extent + (style.y > 5.5 ? 0.0 : 1.0));
    float c = cos(style.x), s = sin(style.x);
    vec2 pixel = place.xy * screen.z + mat2(c, s, -s, c) * at;
    gl_Position = vec4((pixel / screen.xy * 2.0 - 1.0) * vec2(1, -1), 0, 1);
    form = vec3(style.y, style.z * screen.z, style.w * (style.y < 0.5 ? screen.z : 1.0));
    inner = fill;
    outer = edge;
}

#else

uniform sampler2D atlas;
in vec2 at;
flat in vec2 extent;
flat in vec3 form;
flat in vec4 inner;
flat in vec4 outer;
out vec4 color;

float box(vec2 p, vec2 size, float radius) {
    vec2 q = abs(p) - size + radius;
    return length(max(q, 0.0)) + min(max(q.x, q.y), 0.0) - radius;
}

float star(vec2 p, float r) {
    const vec2 first = vec2(0.809017, -0.587785), second = vec2(-0.809017, -0.587785);
    p = vec2(abs(p.x), -p.y);
    p -= 2.0 * max(dot(first, p), 0.0) * first;
    p -= 2.0 * max(dot(second, p), 0.0) * second;
    return dot(vec2(abs(p.x), p.y - r), vec2(0.8647, 0.5023));
}

void main() {
    float shape = form.x, r = extent.x, d;
    if (shape > 5.5) {
        color = vec4(inner.rgb, inner.a * texelFetch(atlas, ivec2(outer.xy + extent + at), 0).r);
        return;
    }
    vec2 p = abs(at);
    if (shape < 0.5) d = box(at, extent, form.z);
    else if (shape < 1.5) d = (length(at / extent) - 1.0) * min(r, extent.y);
    else if (shape < 2.5) d = max(0.866 * p.x - 0.5 * at.y - 0.5 * r, at.y - 0.7 * r);
    else if (shape < 3.5) d = star(at, r);
    else if (shape < 4.5) d = (p.x + p.y - r) * 0.7071;
    else d = max(abs(p.x - p.y) * 0.7071 - 0.2 * r, (p.x + p.y) * 0.7071 - 1.1 * r);

    vec4 body = inner;
    if (shape > 0.5 && form.z > 0.0) {  // lit from the upper left, like a ball
        float glow = 1.0 - length(at / r + vec2(0.3, 0.4));
        body.rgb = body.rgb * (0.95 + 0.35 * glow) + 0.4 * max(glow, 0.0) * glow * glow;
    }
    float rim = form.y > 0.0 ? clamp(d + form.y + 0.5, 0.0, 1.0) * outer.a : 0.0;
    float alpha = rim + body.a * (1.0 - rim);
    color = vec4(mix(body.rgb, outer.rgb, rim / max(alpha, 0.001)), alpha * clamp(0.5 - d, 0.0, 1.0));
}

#endif
