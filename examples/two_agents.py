"""A math agent and a research agent, moved over from langgraph-supervisor as docs/moving.md shows."""

from langchain.agents import create_agent

import signoff


def add(a: float, b: float) -> float:
    """Add two numbers."""
    return a + b


def multiply(a: float, b: float) -> float:
    """Multiply two numbers."""
    return a * b


def search(query: str) -> str:
    """Look up facts about the company."""
    return "Staff by office: Lisbon 412, Osaka 268."  # Put your search here.


math = create_agent("openai:gpt-6-luna", [add, multiply], name="math", system_prompt="Calculate with your tools.")
research = create_agent("openai:gpt-6-luna", [search], name="research", system_prompt="Look it up. Do no sums.")

team = signoff.Team(
    models={"cheap": {"model": "gpt-6-luna"}, "strong": {"model": "gpt-6-sol"}},
    workers={
        "math": {"does": "Does sums", "agent": {"python": math, "reads": ["add", "multiply"]}},
        "research": {"does": "Finds facts", "agent": {"python": research, "reads": ["search"]}},
    },
)

if __name__ == "__main__":
    print(team.run("How many people work in Lisbon and Osaka together?")["answer"])
