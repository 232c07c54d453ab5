from agent import answer


async def run(task):
    return await answer(task.input)
