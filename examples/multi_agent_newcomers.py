"""MultiAgent, adding and removing agents while running: guests visit a world, on the record.

Run `python multi_agent_newcomers.py`, and then `terrarium view guests.replay`.
"""

from terrarium import Agent, MultiAgent, ScenarioEnvironment

STAY = 50  # ticks


class Guest(Agent):
    """Walks round a square."""

    def __init__(self, name):
        super().__init__(name)
        self.age = 0

    def act(self, observation):
        return ("N", "E", "S", "W")[self.age // 5 % 4]

    def learn(self, reward):
        self.age += 1


world = ScenarioEnvironment("survival", seed=1)
system = MultiAgent([], world)
system.reset()
with world.simulation.record("guests.replay"):
    for tick in range(200):
        result = system.step()
        if tick % 20 == 0:
            system.add_agent(Guest(f"guest {tick // 20}"))
        for guest in system.agents:
            guest.learn(result["rewards"][guest.id])
            if guest.age == STAY:
                system.remove_agent(guest.id)
print(f"{len(system)} guests remain, among {world.simulation.alive} agents")
