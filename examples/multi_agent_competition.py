"""MultiAgent, competitive learners: three birds learn to spread out over two berry bushes."""

import random

from terrarium import Agent, Environment, MultiAgent

BERRIES = {"bramble": 8, "rowan": 3}


class Hedge(Environment):
    """The birds on a bush split its berries."""

    def step(self, actions):
        bushes = list(actions.values())
        rewards = {name: BERRIES[bush] / bushes.count(bush) for name, bush in actions.items()}
        return {"rewards": rewards, "done": False, "info": {}}


class Bird(Agent):
    """Keeps a running mean of what each bush gave it, and explores less and less."""

    def __init__(self, name):
        super().__init__(name)
        self.worth = dict.fromkeys(BERRIES, 0.0)
        self.curiosity = 1.0
        self.random = random.Random(name)

    @property
    def favourite(self):
        return max(self.worth, key=self.worth.get)

    def act(self, observation):
        explores = self.random.random() < self.curiosity
        return self.random.choice(list(BERRIES)) if explores else self.favourite

    def learn(self, experience):
        bush, reward = experience
        self.worth[bush] += 0.1 * (reward - self.worth[bush])
        self.curiosity *= 0.998


system = MultiAgent([Bird("robin"), Bird("wren"), Bird("thrush")], Hedge())
system.reset()
for _ in range(3000):
    result = system.step()
    for bird in system.agents:
        bird.learn((result["actions"][bird.id], result["rewards"][bird.id]))
for bird in system.agents:
    print(f"{bird.name} settles on the {bird.favourite}, for {bird.worth[bird.favourite]:.1f}")
