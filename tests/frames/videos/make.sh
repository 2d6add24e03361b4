#!/bin/sh
# Makes the videos in this folder from FFmpeg's test pattern. They have what OpenCV's own encoder cannot write.
set -e
run() { ffmpeg -v error -y "$@"; }
pattern() { run -f lavfi -i "testsrc=size=64x48:rate=30:duration=$1" -pix_fmt yuv420p -c:v libx264 -crf 36 -g 60 $2; }

# B-frames, and 400 frames at 30 a second followed by 400 at 10 a second, as from a phone in fading light.
pattern 53.34 "-vf select=lt(n\\,400)+not(mod(n\\,3)) -fps_mode vfr variable-rate.mp4"
# The packets carry no display times.
pattern 14 "b-frames.avi"
pattern 2 "-movflags faststart plain.mp4"
run -i plain.mp4 -c copy -metadata:s:v rotate=90 rotated.mp4
# The header counts 60 frames, of which an edit list hides the first 15.
run -ss 0.5 -i plain.mp4 -c copy trimmed.mp4
# The header's duration is that of the sound.
run -i plain.mp4 -f lavfi -i anullsrc=r=8000:d=5 -c:v copy -c:a flac long-sound.mkv
