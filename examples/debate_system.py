"""A system of two language-model workers. It answers questions, and plays worlds too.

terrarium bench --mod examples/debate_system.py --mod examples/quiz_evaluator.py \
    --system debate --benchmark quiz --endpoint http://127.0.0.1:8000/v1 --model NAME
"""

from terrarium import AgentNode, AgentSystem, AgentSystemRegistry


class Debate(AgentSystem):
    def __init__(self, name, config):
        super().__init__(name, config)
        self.proposer = AgentNode("proposer", prompt="Answer, and give your reason in a sentence.")
        self.critic = AgentNode("critic", prompt="Check the proposal. Reply with the answer alone.")

    def run_agent(self, problem):
        proposal = self.proposer(problem["problem"])
        ruling = self.critic(f"{problem['problem']}\n\nProposal: {proposal.content}")
        return {"messages": [proposal, ruling], "final_answer": ruling.content}


AgentSystemRegistry.register("debate", Debate)
