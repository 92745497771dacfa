#!/usr/bin/env bash
# One day's job: checks the day's rows for drift, trains on from the live version, and promotes the
# result if it passes the gate. With nothing live, it trains the first model.
#
#   TRAIN_DATA='data/{day}/train' GATE_DATA='data/{day}/gate' LABEL=clicked \
#     SERVING_DIR=out/live DAYS_DIR=out/days examples/daily.sh 2026-10-01
#
# TRAIN_DATA     The day's labelled rows: a file, folder, glob or URI. {day} stands for the day.
# GATE_DATA      Labelled rows that no day trains on. It may hold {day} too.
# SERVING_DIR    The folder that the server watches, on a local or mounted disk.
# DAYS_DIR       Gets a folder for each day, with its model, its JSON results and its reports.
# LABEL, CONFIG  The first model's label, or a config file, which is then used every day.
# KEEP_VERSIONS  The number of versions that SERVING_DIR keeps. The default is 7.
# SKIP_DRIFT     If it is 1, the rows are not checked for drift.
# DRIFT_FLAGS, TRAIN_FLAGS, PROMOTE_FLAGS
#                More flags for each command. Put a backslash before a space inside a value.
#
# The exit status is 0 if the day's model has been published, 2 for a wrong setting or missing data,
# 3 for drift, a refusal or a day that has been overtaken, and 4 for too few rows to check drift.
# Any other status means that the job was cut short. It is always safe to run a day again.
set -euo pipefail
shopt -s nullglob

say() { printf '%s\n' "$*" >&2; }
stop() { say "$2"; exit "$1"; }

# Runs a command, and keeps its result in the day's folder as COMMAND.json.
run() {
  local result=$dir/$1.json status=0
  # In the background, as the shell handles a signal at once only while it is in `wait`.
  widedeep "$@" --json >"$result.part" &
  wait $! || status=$?
  case $status in
    0 | 3 | 4) mv "$result.part" "$result" ;;
    *) rm "$result.part" ;;
  esac
  return $status
}

# Passes a signal on, so that training can write a checkpoint.
interrupt() {
  for job in $(jobs -p); do kill -TERM "$job" || true; done
  wait
  exit "$1"
}

# Sets `flags` to the words of a text. Without -r, a backslash escapes a space.
split() { read -d '' -a flags <<<"$1" || true; }

# The highest version's number, or 0. Every promotion and every rollback raises it.
newest_version() {
  local newest=0 path
  for path in "$SERVING_DIR"/*/; do
    if [[ $path =~ /0*([0-9]+)/$ ]] && ((BASH_REMATCH[1] > newest)); then
      newest=${BASH_REMATCH[1]}
    fi
  done
  echo "$newest"
}

# Sets `served` to the days of the versions above a number, with ? for one that cannot be read.
find_served_days() {
  run versions "$SERVING_DIR"
  served=$(python3 -I -c '
import json, pathlib, sys
for version in json.load(sys.stdin)["versions"]:
    if version["number"] > int(sys.argv[1]):
        model_dir = pathlib.Path(version["lineage"]["model_dir"] or "")
        print("?" if version["fault"] else model_dir.parent.name)' "$1" <"$dir/versions.json")
}

# A run that has a checkpoint is resumed. Until then, the day starts from whatever is live.
has_begun() { [[ -e $dir/model/model.json ]]; }

begin() {
  newest_version >"$dir/start"
  if (($(<"$dir/start") > 0)) && [[ ${SKIP_DRIFT-} != 1 ]]; then
    split "${DRIFT_FLAGS-}"
    local report=$dir/drift.html advice="To train all the same, set SKIP_DRIFT=1."
    run drift --model "$SERVING_DIR" --data "$train_data" --report "$report" "${flags[@]}" ||
      case $? in
        3) stop 3 "The rows of $day have drifted: see $report. $advice" ;;
        4) stop 4 "$day has too few rows to check for drift. $advice" ;;
        *) exit ;;
      esac
  fi
}

train() {
  split "${TRAIN_FLAGS-}"
  [[ -z ${CONFIG-} ]] || flags+=(--config "$CONFIG")
  if (($(<"$dir/start") > 0)); then
    flags+=(--warm_start "$SERVING_DIR")
  elif [[ -n ${LABEL-} ]]; then
    flags+=(--label "$LABEL")
  fi
  run train --train "$train_data" --model_dir "$dir/model" --export_dir "$dir/export" "${flags[@]}"
  if [[ ! -e $dir/written ]]; then # the only files that `remove_old_models` may remove
    (cd "$dir" && find model export -type f -print0 >written.part && mv written.part written)
  fi
}

promote() {
  split "${PROMOTE_FLAGS-}"
  run promote --model "$dir/export" --to "$SERVING_DIR" --data "${GATE_DATA//\{day\}/"$day"}" \
    --keep_versions "${KEEP_VERSIONS:-7}" "$@" "${flags[@]}"
}

# A warm start needs the model directory of any version that a rollback may restore.
remove_old_models() {
  find_served_days 0
  for list in "$DAYS_DIR"/????-??-??/written; do
    local folder=${list%/*}
    if [[ ${folder##*/} < $day && $served != *"${folder##*/}"* && $served != *\?* ]]; then
      (
        cd "$folder"
        xargs -0 rm -f <written
        for each in model export; do
          [[ ! -d $each ]] || find "$each" -depth -type d -empty -delete
        done
        rm written
      )
    fi
  done
}

# The model of this day would undo a rollback, or replace a version that it did not start from.
require_same_version() {
  (($(newest_version) == $(<"$dir/start"))) ||
    stop 3 "$SERVING_DIR has changed since $day began, so its model is not published. To train the \
day again from the live version, remove $dir."
}

require_no_later_day() {
  for result in "$DAYS_DIR"/????-??-??/train.json; do
    [[ ! ${result%/*} > $dir ]] || stop 3 "$day is not published, as ${result%/*} is a later day."
  done
}

trap 'interrupt 130' INT
trap 'interrupt 143' TERM
day=${1-}
[[ $# == 1 && $day =~ ^[0-9]{4}-[0-9]{2}-[0-9]{2}$ ]] || stop 2 "Give one day, such as 2026-10-01."
for name in TRAIN_DATA GATE_DATA SERVING_DIR DAYS_DIR; do
  [[ -n ${!name-} ]] || stop 2 "Set $name. The first lines of $0 explain it."
done
[[ $TRAIN_DATA == *'{day}'* ]] || stop 2 "TRAIN_DATA needs {day}, or days learn the same rows."
[[ $SERVING_DIR$DAYS_DIR != *://* ]] || stop 2 "SERVING_DIR and DAYS_DIR must be on a disk."
SERVING_DIR=$(realpath -ms -- "$SERVING_DIR") DAYS_DIR=$(realpath -ms -- "$DAYS_DIR")
dir=$DAYS_DIR/$day train_data=${TRAIN_DATA//\{day\}/"$day"}
mkdir -p "$dir"

# One job at a time, whatever its day. A command that outlives this shell keeps the lock.
exec 9>>"$DAYS_DIR/lock"
if ! flock --nonblock 9; then
  say "Waiting for another job in $DAYS_DIR to end."
  flock 9 &
  wait $!
fi

# Against another serving folder, the models that this one needs would look unused.
owner=$DAYS_DIR/serving_dir
[[ -s $owner ]] || printf '%s\n' "$SERVING_DIR" >"$owner"
[[ $(<"$owner") == "$SERVING_DIR" ]] ||
  stop 2 "$DAYS_DIR holds the days of $(<"$owner"). If that folder has moved, remove $owner."

# A job that was killed may have published without recording it.
if [[ ! -e $dir/published ]] && has_begun && (($(newest_version) > $(<"$dir/start"))); then
  find_served_days "$(<"$dir/start")"
  if [[ $served == *"$day"* ]]; then
    # While its version is still the newest, `promote` publishes nothing and finishes the pruning.
    if (($(newest_version) == $(<"$dir/start") + 1)); then promote; fi
    touch "$dir/published"
  fi
fi

if [[ -e $dir/published ]]; then
  remove_old_models
  stop 0 "The model of $day has been published already."
fi

require_no_later_day
has_begun || begin
require_same_version
train
require_same_version
promote --report "$dir/gate.html" || case $? in
  3)
    (($(newest_version) == 0)) || remove_old_models
    stop 3 "The gate refused the model of $day: see the checks in $dir/promote.json."
    ;;
  *) exit ;;
esac
touch "$dir/published"
remove_old_models
say "Published the model of $day. Its results are in $dir."
