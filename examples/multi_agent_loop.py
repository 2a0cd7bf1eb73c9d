"""MultiAgent, a plain loop: two walkers on a line, in an environment of your own."""

from terrarium import Agent, Environment, MultiAgent


class Line(Environment):
    """Each agent sees how far it is from the goal, and pays 1 for every step until it is there."""

    GOAL = 12

    def reset(self):
        self._state = dict.fromkeys(self._agents, 0)

    def observe(self, agent):
        return self.GOAL - self._state[agent.id]

    def step(self, actions):
        rewards = {name: -int(place < self.GOAL) for name, place in self._state.items()}
        for name, stride in actions.items():
            self._state[name] += stride
        return {"rewards": rewards, "done": min(self._state.values()) >= self.GOAL, "info": {}}


class Walker(Agent):
    def __init__(self, name, stride):
        super().__init__(name)
        self.stride = stride

    def act(self, distance):
        return min(self.stride, distance)


system = MultiAgent([Walker("tortoise", 1), Walker("hare", 5)], Line())
totals = dict.fromkeys(system.reset(), 0)
done = False
while not done:
    result = system.step()
    done = result["done"]
    for name, reward in result["rewards"].items():
        totals[name] += reward
print(f"{system.step_count} steps: {totals}")
