# make reads this before each Makefile. Many name /usr/local/cuda outright, so their recipes go
# through a script that puts our toolkit in its place. A Makefile's own .SHELLFLAGS wins.
gputool_recipe_script := $(dir $(lastword $(MAKEFILE_LIST)))recipe.sh
.SHELLFLAGS = $(if $(filter sh bash dash,$(notdir $(SHELL))),$(gputool_recipe_script),-c)
# A Makefile may take the first of this list for itself.
MAKEFILE_LIST :=
