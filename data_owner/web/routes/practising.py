"""Starting and ending the example. In between, it is a project like any other."""

from fastapi import APIRouter, Response

from data_owner.web import linking
from data_owner.web.screens import Here

router = APIRouter()


@router.post("/example")
def start(screen: Here) -> Response:
    screen.workspace.start_example()
    return screen.go("/example")


@router.get("/example")
def show(screen: Here) -> Response:
    operation, screen.workspace.is_example_due = screen.workspace.preparing_example, False
    if operation and operation.is_running:
        return screen.show("example.html", operation=operation)
    if not (project := screen.workspace.practice):
        return screen.show("failed.html", error=operation.error) if operation and operation.error else screen.go("/")
    return screen.go(f"/projects/{project.key}")


@router.post("/example/end")
def end(screen: Here) -> Response:
    if project := screen.workspace.practice:
        linking.stop(project)
        project.let_go()
        screen.workspace.forget(project)
    return screen.go("/")
