from agent import support


async def run(task):
    return (await support.run(task.input)).output
