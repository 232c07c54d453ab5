from seatrial.runner.results.present import find_case as find_case
