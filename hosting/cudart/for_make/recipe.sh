# The Makefile's own shell runs this, with a line of a recipe as its argument.
gputool_recipe=$1
shift
case $gputool_recipe in */usr/local/cuda* | */opt/cuda*)
    gputool_sdk='/(usr/local|opt)/cuda(-[0-9.]+)?(/+targets/x86_64-linux)?/+'
    gputool_recipe=$(printf '%s\n' "$gputool_recipe" | sed -E "
        s#$gputool_sdk(bin/+nvcc|include|lib64)\\b#${0%/*/*}/\\4#g
        s#${gputool_sdk}lib\\b#${0%/*/*}/lib64#g")
esac
eval "$gputool_recipe"
