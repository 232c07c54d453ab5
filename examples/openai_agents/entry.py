from agent import support
from agents import Runner


async def run(task):
    return (await Runner.run(support, task.messages)).final_output
