import json


def run(project, *options, **settings):
    """The report of a run, and each of its trials in full, in the order of their cases."""
    report = project.json("run", "suite.yaml", *options, **settings)
    return report, trials_of(report["run"])


def trials_of(reference):
    from seatrial.store.store import open_store

    with open_store() as store:
        trials = store.trials(store.find_run(reference).id)
        return sorted(trials, key=lambda trial: (trial.result.case, trial.result.repeat))


def statuses(trial):
    return {score.check: score.status for score in trial.scores}


def replies(trial):
    return [turn.reply for turn in trial.trace.conversation.turns]


def reaction(message, satisfaction=5):
    return json.dumps({"comment": "So far so good.", "satisfaction": satisfaction, "message": message})
