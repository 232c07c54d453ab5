from seatrial.report.terminal import print_evaluation as print_evaluation
