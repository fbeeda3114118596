{{/* What values.schema.json cannot say of the settings, so that Helm refuses all that the agents would. */}}

{{/* The seconds in a time that has passed the schema. A unit is known by its first letters. */}}
{{- define "cripace.seconds" -}}
{{- $seconds := 0.0 }}
{{- range regexFindAll "[0-9.]+ ?[a-z]+" (lower .) -1 }}
{{- $unit := regexFind "[a-z]+" . }}
{{- $size := get (dict "h" 3600.0 "m" 60.0 "s" 1.0) (trunc 1 $unit) }}
{{- if regexMatch "^(ms|mil)" $unit }}{{ $size = 0.001 }}{{ end }}
{{- $seconds = addf $seconds (mulf (regexFind "[0-9.]+" .) $size) }}
{{- end }}
{{- printf "%f" $seconds }}
{{- end }}

{{/* Takes the name of a value, a time or nothing, and the most seconds. */}}
{{- define "cripace.checkTime" -}}
{{- $time := index . 1 | default "never" }}
{{- if ne $time "never" }}
{{- $seconds := include "cripace.seconds" $time | float64 }}
{{- if or (lt $seconds 1.0) (gt $seconds (index . 2 | float64)) }}
{{- fail (printf "%s is %q: write a time from 1s to %s" (index . 0) $time (index . 2 | toString | duration)) }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the name of a table that may have a rate and a max_wait, and the table. */}}
{{- define "cripace.checkLimits" -}}
{{- $name := index . 0 }}
{{- $table := index . 1 | default dict }}
{{- include "cripace.checkTime" (list (print $name ".max_wait") $table.max_wait 86400) }}
{{- if ne ($table.rate | default "auto") "auto" }}
{{- $parts := regexSplit " ?(/| per ) ?" $table.rate 2 }}
{{- $period := ternary (last $parts) (print "1" (last $parts)) (regexMatch "^[0-9P]" (last $parts)) }}
{{- $seconds := include "cripace.seconds" $period | float64 }}
{{- $count := first $parts | float64 }}
{{- if or (le $seconds 0.0) (lt (mulf $count 3600) $seconds) (gt $count (mulf $seconds 1000000)) }}
{{- fail (printf "%s.rate is %q: write a rate from 1/h to 1000000/s" $name $table.rate) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "cripace.check" -}}
{{- include "cripace.checkTime" (list "rollout.kubeletTimeout" .Values.rollout.kubeletTimeout 600) }}
{{- $configs := dict "config" .Values.config }}
{{- range $place, $pool := .Values.pools }}
{{- $_ := set $configs (printf "pools[%d].config" $place) ($pool.config | default dict) }}
{{- end }}
{{- range $name, $config := $configs }}
{{- include "cripace.checkLimits" (list (print $name ".pacing") $config.pacing) }}
{{- include "cripace.checkTime" (list (print $name ".pacing.slot_timeout") ($config.pacing).slot_timeout 86400) }}
{{- include "cripace.checkTime" (list (print $name ".boost.max_time") ($config.boost).max_time 86400) }}
{{- range $place, $rule := $config.namespaces }}
{{- $name := printf "%s.namespaces[%d]" $name $place }}
{{- include "cripace.checkLimits" (list $name $rule) }}
{{- if and $rule.exempt (or $rule.max_wait (ne (print ($rule.rate | default "auto") ($rule.max_starting | default "auto")) "autoauto")) }}
{{- fail (printf "%s is exempt, so remove its limits" $name) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
