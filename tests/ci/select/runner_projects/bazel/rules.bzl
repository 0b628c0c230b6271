def _passing(ctx):
    ctx.actions.write(ctx.outputs.executable, "#!/bin/sh\n", is_executable = True)

passing_test = rule(_passing, test = True)
