"""Reads and drives the Jenkins mock through python-jenkins, a client written against real servers."""

import json
import os
import sys

import jenkins

server = jenkins.Jenkins(sys.argv[1], username="agent", password=os.environ["SECRET"])
branch = "shop/api/fix%2Fvat"
item = server.build_job("shop/deploy", {"TARGET": "live"})
server.stop_build("shop/deploy", 11)
seen = {
    "jobs": sorted(job["fullname"] for job in server.get_all_jobs()),
    "builds": [build["number"] for build in server.get_job_info(branch)["builds"]],
    "result": server.get_build_info(branch, 12)["result"],
    "stages": [stage["status"] for stage in server.get_build_stages(branch, 12)["stages"]],
    "failed": server.get_build_test_report(branch, 12)["failCount"],
    "no report": server.get_build_test_report(branch, 11),
    "log": server.get_build_console_output(branch, 12).splitlines()[-1],
    "queue": [item, server.get_queue_item(item)["why"]],
    "missing": server.job_exists("shop/nothing"),
}
print(json.dumps(seen))
