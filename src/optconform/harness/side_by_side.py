def side_by_side(plan, problem):
    return None
