"""The observation, written slowly and plainly from the rules, to compare the kernels with."""

import math

import numpy as np

MOVES = [(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)]
EMOTIONS = ["fear", "anger", "joy", "pain", "frustration"]


def cells(positions):
    return [(int(x), int(y)) for x, y in positions.tolist()]


def observation(state, row, radius=8.0, nearest=4, patch=2):
    agents, food = state.agents, state.tables["food"]
    terrain = state.layers["terrain"]
    height, width = terrain.shape
    crowd, ids = cells(agents["Position"]), agents["id"].tolist()
    water = set(cells(state.tables["water"]["Position"]))
    standing = set(cells(food["Position"][food["Food"]["standing"]]))
    x, y = crowd[row]
    hunger, thirst, energy, health = agents["Needs"][row].tolist()

    def closest(things, reach=float(agents["Sight"]["radius"][row])):
        keyed = [((tx - x) ** 2 + (ty - y) ** 2, ty - y, tx - x, who) for (tx, ty), who in things]
        return sorted(key for key in keyed if math.sqrt(key[0]) <= reach)[:nearest]

    def slots(found):
        filled = [[dx / radius, dy / radius, d**0.5 / radius, 1] for d, dy, dx, _ in found]
        return np.ravel(filled + [[0] * 4] * (nearest - len(found))).tolist()

    def blocked(cx, cy):
        inside = 0 <= cx < width and 0 <= cy < height
        return not inside or terrain[cy, cx] == 2 or (cx, cy) in water

    def rough(cx, cy):
        return not blocked(cx, cy) and terrain[cy, cx] == 1

    def can_move(cx, cy):
        return not blocked(cx, cy) and energy >= (0.004 if rough(cx, cy) else 0.002) - 1e-9

    def parents(index):
        return set(agents["Parents"][index].tolist()) - {0}

    others = [(cell, index) for index, cell in enumerate(crowd) if index != row]
    social = []
    for *_, other in closest(others):
        kin = ids[other] in parents(row) or ids[row] in parents(other)
        social += [
            agents["Team"]["id"][other] == agents["Team"]["id"][row],
            kin or bool(parents(row) & parents(other)),
            ids[other] in agents["Benefactors"]["ids"][row],
            ids[other] in agents["Attackers"]["ids"][row],
        ]
    around = [
        (x + dx, y + dy) for dy in range(-patch, patch + 1) for dx in range(-patch, patch + 1)
    ]
    company = bool(closest(others, 1.5))
    angle = 2 * math.pi * state.tick / 500
    return np.array([
        hunger, thirst, energy, health, math.sin(angle), math.cos(angle),
        *slots(closest((cell, 0) for cell in standing)),
        *slots(closest((cell, 0) for cell in water)),
        *slots(closest(others)),
        *(blocked(*cell) for cell in around),
        *(rough(*cell) for cell in around),
        *(agents["Emotions"][name][row] for name in EMOTIONS),
        *social, *[0] * (4 * nearest - len(social)),
        *(can_move(x + dx, y + dy) for dx, dy in MOVES),
        (x, y) in standing, bool(closest(((cell, 0) for cell in water), 1.5)),
        company and hunger >= 0.1 - 1e-9, company and energy >= 0.02 - 1e-9, False,
        *np.eye(15)[agents["Action"]["code"][row]],
        *agents["Genome"]["genes"][row],
    ], np.float32)  # fmt: skip
