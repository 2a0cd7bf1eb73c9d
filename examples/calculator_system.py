"""An agent system that adds up the numbers in a question. See quiz_evaluator.py for the command."""

import re

from terrarium import AgentSystem, AgentSystemRegistry


class Calculator(AgentSystem):
    def run_agent(self, problem):
        numbers = [int(digits) for digits in re.findall(r"\d+", problem["problem"])]
        messages = [{"name": "reader", "content": f"I found {numbers}."}]
        return {"messages": messages, "final_answer": sum(numbers)}


AgentSystemRegistry.register("calculator", Calculator)
