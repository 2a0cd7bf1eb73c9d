// The map: flat from above, or in relief on a slab.

#ifdef VERTEX

uniform mat4 view;
uniform vec3 sun;
in vec3 position;
in vec4 normal;  // the last is 1 on the slab's sides, and 2 on a block of wall
out vec3 cell;
out vec2 lit;  // the share of sunlight, and the last of `normal`

void main() {
    cell = position;
    lit = vec2(max(dot(normal.xyz, sun), 0.0), normal.w);
    gl_Position = view * vec4(position, 1);
}

#else

uniform sampler2D cells;  // water, rough, wall, and how much water is near
uniform sampler2D tint;  // the layers of mods, with the colour multiplied by the alpha
uniform vec4 map;  // width, height, whether `tint` holds anything, and whether there are walls
uniform vec3 water;
uniform vec3 ambient;
uniform vec3 sunlight;
uniform vec3 sight;  // the middle and radius of what the selected agent sees
in vec3 cell;
in vec2 lit;
out vec4 color;

const vec3 MEADOW = vec3(0.800, 0.855, 0.700), SAND = vec3(0.925, 0.900, 0.770);
const vec3 ROUGH = vec3(0.745, 0.725, 0.600), WALL = vec3(0.380, 0.405, 0.440);
const vec3 SOIL = vec3(0.520, 0.430, 0.350);

void main() {
    vec2 rate = fwidth(cell.xy);
    float pixel = max(max(rate.x, rate.y), 1e-4);  // in cells
    float detail = clamp((0.13 - pixel) * 18.0, 0.0, 1.0);

    // Easing the step between texels rounds the cells' corners, yet keeps their sides in place.
    vec2 corner = floor(cell.xy - 0.5), part = cell.xy - 0.5 - corner;
    part = part * part * (3.0 - 2.0 * part);
    vec2 eased = mix(corner + part + 0.5, cell.xy, min(2.0 * pixel, 1.0));
    vec4 sampled = texture(cells, eased / map.xy);
    vec2 cover = sampled.rg;
    float wet = sampled.a;
    vec2 sharp = clamp((cover - 0.5) / min(1.5 * pixel, 1.0) + 0.5, 0.0, 1.0);

    vec2 inside = fract(cell.xy) - 0.5;
    float ridge = abs(inside.y + 0.8 * abs(inside.x) - 0.09) - 0.03;
    float hatch = clamp(0.5 - max(ridge, abs(inside.x) - 0.22) / pixel, 0.0, 1.0);
    vec3 paint = mix(MEADOW, SAND, min(wet * 3.5, 1.0));
    paint = mix(paint, ROUGH * (1.0 - 0.14 * hatch * detail), sharp.g);
    vec3 lake = water * mix(vec3(1.16, 1.09, 1.04), vec3(0.72, 0.85, 0.92), wet * wet);
    paint = mix(paint, lake, sharp.r);

    // Walls and layers keep their square corners.
    vec2 crisp = corner + 0.5 + clamp((part - 0.5) / min(1.5 * pixel, 1.0) + 0.5, 0.0, 1.0);
    if (map.w > 0.5) paint = mix(paint, WALL, textureLod(cells, crisp / map.xy, log2(pixel)).b);
    if (map.z > 0.5) {
        vec4 over = textureLod(tint, crisp / map.xy, log2(pixel));
        paint = paint * (1.0 - over.a) + over.rgb;
    }
    float grid = clamp(1.0 - (0.5 - max(abs(inside.x), abs(inside.y))) / pixel, 0.0, 1.0);
    paint *= 1.0 - 0.05 * grid * detail;

    if (sight.z > 0.0) {
        float beyond = (distance(cell.xy, sight.xy) - sight.z) / pixel;
        paint *= mix(1.05, 0.9, clamp(beyond + 0.5, 0.0, 1.0));
        paint = mix(paint, vec3(0.2, 0.24, 0.28), 0.55 * clamp(1.1 - abs(beyond), 0.0, 1.0));
    }
    if (lit.y > 1.5) {
        vec4 over = map.z * textureLod(tint, (floor(cell.xy) + 0.5) / map.xy, 0.0);
        paint = 1.25 * WALL * (1.0 - over.a) + over.rgb;
    } else if (lit.y > 0.5) {
        float depth = max(-cell.z / max(map.x, map.y), -0.02);
        paint = SOIL * (1.0 - 9.0 * depth);
    }
    color = vec4(paint * (ambient + sunlight * lit.x), 1);
}

#endif
