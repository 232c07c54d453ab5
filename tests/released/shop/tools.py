def refund(world, order_id: str):
    return world["orders"].update(order_id, {"status": "refunded"})


def is_short(case, trace, words=30):
    return len(str(trace.output).split()) <= words
