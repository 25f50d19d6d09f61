# Terminates the adapters once standard input closes, which the kernel does however `mtl` ends.
# Each input line lists the live process groups, as negative ids. $1 is the name of an environment
# variable that every descendant of an adapter inherits, even after it leaves its process group.
trap '' HUP INT QUIT TERM
PATH=$PATH:/usr/bin:/bin
marker=$1
process_groups=
while read -r line; do process_groups=$line; done

# Succeeds if any process received the signal $1.
signal_all() {
  status=1
  for target in $process_groups $(grep -lsF "$marker" /proc/[0-9]*/environ | cut -d/ -f3); do
    kill -s "$1" -- "$target" && status=0
  done
  return $status
}

# The second SIGKILL reaches a process that was forked during the first.
signal_all TERM && { sleep 0.3; signal_all KILL; } && signal_all KILL
