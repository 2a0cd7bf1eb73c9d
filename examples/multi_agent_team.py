"""MultiAgent, a cooperative team with roles: a knight slays the dragon for a thief's escape."""

from terrarium import Agent, MultiAgent, ScenarioEnvironment

# Where each thing's (dx, dy, is there) starts in dungeon-escape's observation.
DRAGON, KEY, DOOR = 0, 3, 6


def towards(observation, thing):
    dx, dy = observation[thing : thing + 2]
    if dx:
        return "E" if dx > 0 else "W"
    if dy:
        return "N" if dy > 0 else "S"
    return "NOOP"


class Knight(Agent):
    """Gives its life, and so earns nothing itself."""

    def act(self, observation):
        return towards(observation, DRAGON)


class Thief(Agent):
    """Waits until the dragon is dead."""

    def act(self, observation):
        if observation[DRAGON + 2]:
            return "NOOP"
        return towards(observation, KEY if observation[KEY + 2] else DOOR)


dungeon = ScenarioEnvironment("dungeon-escape", overrides={"agents.party.count": 2, "ticks": 50})
team = MultiAgent([Knight("knight"), Thief("thief")], dungeon)
earned = {agent.id: 0.0 for agent in team.agents}
for _ in range(10):
    team.reset()
    done = False
    while not done:
        result = team.step()
        done = result["done"]
        for name, info in result["info"].items():
            earned[name] += info["group_reward"]
print(f"Group reward over 10 episodes: {earned}")
