/* The names in planted.c's job. Only a label and a tag may have control characters. */
#pragma once

#define ODD_OP "</script><b>\"slow\" \\ é"
#define ODD_LABEL "<img src=x onerror=alert(1)>\n\"loading\"\033[2J %s"
#define ODD_PARAMETER "th\"ird\\ <i>{x=1}"
