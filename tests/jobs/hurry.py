"""Named in LOGOPS_TASK_MODULES, this shortens the time that a deaf task may keep a core busy."""

from scheduling.jobs import keeper

keeper.CLEAN_UP_SECONDS = 1
