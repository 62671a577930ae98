"""One CloudFormation stack, from creation to deletion."""

import json
from typing import Any

from botocore.exceptions import ClientError

from live.account import Account, Json, LiveError, items


def template(resources: Json, **outputs: Any) -> Json:
    body: Json = {"Resources": resources}
    return body | {"Outputs": {name: {"Value": value} for name, value in outputs.items()}} if outputs else body


class Stack:
    def __init__(self, account: Account, name: str) -> None:
        self.account, self.name = account, name
        self._api = account.cloudformation

    def describe(self) -> Json:
        try:
            return dict(self._api.describe_stacks(StackName=self.name)["Stacks"][0])
        except ClientError as error:
            if "does not exist" not in str(error):
                raise
            return {"StackStatus": "DELETE_COMPLETE"}

    def status(self) -> str:
        return str(self.describe()["StackStatus"])

    def outputs(self) -> dict[str, str]:
        return {it["OutputKey"]: it["OutputValue"] for it in self.describe().get("Outputs", [])}

    def physical_id(self, logical_id: str) -> str:
        described = self._api.describe_stack_resource(StackName=self.name, LogicalResourceId=logical_id)
        return str(described["StackResourceDetail"].get("PhysicalResourceId", ""))

    def failures(self) -> str:
        events = items(self._api, "describe_stack_events", "StackEvents", StackName=self.name)
        failed = [it for it in reversed(events) if it["ResourceStatus"].endswith("_FAILED")]
        return "; ".join(f"{it['LogicalResourceId']}: {it.get('ResourceStatusReason')}" for it in failed)

    def request(self, body: Json) -> Json:
        self.account.pause(0)
        return {"StackName": self.name, "TemplateBody": json.dumps(body), "Capabilities": ["CAPABILITY_IAM"]}

    def begin_create(self, body: Json, **options: Any) -> None:
        self._api.create_stack(**self.request(body), **options)

    def create(self, body: Json, **options: Any) -> dict[str, str]:
        """Returns the outputs."""
        self.begin_create(body, **options)
        self.expect("CREATE_COMPLETE")
        return self.outputs()

    def begin_update(self, body: Json, **options: Any) -> None:
        before = self.describe()
        self._api.update_stack(**self.request(body), **options)
        self.await_change(before)

    def begin_change_set(self, body: Json, **options: Any) -> None:
        arn = self._api.create_change_set(**self.request(body), ChangeSetName="probe", **options)["Id"]

        def ended() -> Json | None:
            change_set = self._api.describe_change_set(ChangeSetName=arn)
            return change_set if change_set["Status"] in ("CREATE_COMPLETE", "FAILED") else None

        if (change_set := self.account.until("the change set", ended))["Status"] == "FAILED":
            raise LiveError(f"The change set failed: {change_set.get('StatusReason')}")
        before = self.describe()
        self._api.execute_change_set(ChangeSetName=arn)
        self.await_change(before)

    def await_change(self, before: Json) -> None:
        """Or the status that the last operation left could be taken for this one's."""
        self.account.within(12, lambda: self.describe() != before)

    def settle(self) -> str:
        def final_status() -> str | None:
            status = self.status()
            # A stack with nothing but a change set stays in review for ever.
            return None if status.endswith("_IN_PROGRESS") and status != "REVIEW_IN_PROGRESS" else status

        return self.account.until(f"the stack {self.name}", final_status)

    def expect(self, expected: str) -> None:
        if (status := self.settle()) != expected:
            raise LiveError(f"The stack {self.name} is {status}. {self.failures()}")

    def delete(self) -> None:
        """Whatever the stack is doing."""
        if self.status() == "UPDATE_IN_PROGRESS":
            try:
                self._api.cancel_update_stack(StackName=self.name)
            except ClientError:
                if self.status() == "UPDATE_IN_PROGRESS":
                    raise
        if self.status() != "CREATE_IN_PROGRESS":
            self.settle()
        before = self.describe()
        if before["StackStatus"] != "DELETE_COMPLETE":
            self._api.delete_stack(StackName=self.name)
            self.await_change(before)
            self.expect("DELETE_COMPLETE")
