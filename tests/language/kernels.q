/ Types of results
type each(1h+1h;1i+1;1+1e;1f+1e;1b+1b;1%1;2024.01.02-2024.01.01;09:30+1) ==> -6 -7 -8 -9 -6 -9 -6 -17h
2024.01.02+09:30 ==> 2024.01.02D09:30
2000.11.22-03:44:55.666 ==> 2000.11.21D20:15:04.334
2024.01.02D10-2024.01.02D09:30 ==> 0D00:30
09:30+00:00:01 ==> 09:30:01
0D00:01*3 ==> 0D00:03
2024.01.02+.5 ==> 2024.01.02T12:00:00.000
1+`a ==> 'type + does not take
1 2+1 2 3 ==> 'length
(0N+1;0Ni*2;0Nh-1h;neg 0N;abs 0N) ==> (0N;0N;0Ni;0N;0N)
/ Division
2026.07.13 mod 7 ==> 2i
2024.01.02D09:30:01.5 mod 1000000000 ==> 0D00:00:00.5
2024.01.02D09:31 mod 0D00:05 ==> 0D00:01
09:30:01.234 mod 1000 ==> 00:00:00.234
(6i div 4;7h div 3;7f div 2;7 div 2.5;2014.10.13 div 365) ==> (1i;2i;3f;2;2000.01.15)
-7 7 mod/:\:-2.5 -2 2 2.5 ==> (-2 -1 1 .5;-.5 -1 1 2)
(7 -7 0 div 0;7 mod 0;0N div -1) ==> (0W -0W 0N;0N;0N)
/ Long lists take the loops that divide by multiplying
x:-50000+7*til 20000;(x div 13)~{x div 13}each x ==> 1b
x:0N 0W -0W,1000000007*til 100;(60 xbar x)~{60 xbar x}each x ==> 1b
x:2024.01.02D+-1 0 1+/:0D00:01*-40+til 80;(`minute$raze x)~{`minute$x}each raze x ==> 1b
.1 xbar .3 ==> .3
3 xbar 2019.11m ==> 2019.10m
00:05 xbar 0D09:34:59 ==> 0D09:30
/ Casts
`date`month`second`timespan$\:1999.12.31D23:59:59.5 ==> (1999.12.31;1999.12m;23:59:59;0D23:59:59.5)
`timestamp$(0Nd;0Wd;2024.01.02) ==> (0Np;0Wp;2024.01.02D)
"j"$2.5 -2.5 0n 0w ==> 3 -3 0N 0W
"i"$0W 0N 5000000000 ==> 0W 0N 0Wi
/ Comparison and choice
(`a<`b;`b<=`a;"a"<"b";0w=0w;0w>1e308;-0w>0n) ==> 101111b
(1 0N&2 2;1 0n|0n 2;0^1 0N;`z^`a`;"x"^"a ") ==> (1 0N;1 2f;1 0;`a`z;"ax")
?[101b;1 2 3;.5] ==> 1 .5 3
?[10b;`a;("x";"yz")] ==> (`a;"yz")
(floor 1.5 -1.5 0n;ceiling 1.5 -1.5;signum -2 0 0N) ==> (1 -2 0N;2 -1;-1 0 -1i)
2 5 within(1 6;3 7) ==> 10b
/ Aggregates
(sum 2#0Wi;sum 1 2e;sum 110b;prd 2 0N 3) ==> (4294967294;3f;2i;6)
sum 1e16 1 -1e16 ==> 1f
(sum 1 0w;sum 0w -0w;sum 0#0f) ==> 0w 0n 0
(max"genie";min 10b;max 0#0b;min 0#0Nd;max 0#0e) ==> ("n";0b;0b;0Wd;-0we)
(var 100#712345.67;dev 1e9+0 1;svar 2 3 5 7;sdev 1#1) ==> (0f;.5;59%12;0n)
(1 2 3 cor 2 4 7;1 2 3 cov 2 4 0n;1 2 3 scov 3 2 1;1 1 cor 1 2) ==> (5%sqrt 76%3;.5;-1f;0n)
(2 3 4 wsum 1 2 4;2 wsum 1 2;all 1 2 0;any 0 0 1) ==> (24f;6f;0b;1b)
(med 10 34 23 123 5 56;med 3 1 2f;med 0N 1;med 0N 0N 5;med 0#0) ==> 28.5 2 1 0n 0n
x:1e-3*(7919*til 99999)mod 100003;(med x;med 1_x)~(asc[x]49999;avg asc[1_x]49998 49999) ==> 1b
(min(1 2;0N 4);sum(2#0Wi;1 2i;1);all(10b;2 2);any(00b;0 .5)) ==> (0N 2;2147483649 2147483650;10b;01b)
sum`a`b ==> 'type sum does not take
/ Running and moving
(sums 1 0N 2i;prds 2 0n 3;mins 0N 5 1;maxs 1 0N 3;avgs 0N 2 4) ==> (1 1 3;2 2 6f;0W 5 1;1 1 3;0n 2 3)
(deltas[1;5 7];ratios 2 4 2;differ 0N 0N 1;differ("a";"a";"bc")) ==> (4 2;2 2 .5;101b;101b)
(prev 1 2;next`a`b;2 xprev 1 2 3;-9 xprev 1 2;fills 0N 1 0N 2) ==> (0N 1;`b`;0N 0N 1;0N 0N;0N 1 1 2)
(2 msum 1 2 0N 4;2 mavg 1 0n 0n 4;2 mcount 1 0N 3;2 mdev 1 3 3f) ==> (1 3 2 4;1 1 0n 4;1 1 1i;0 1 0f)
2 mavg 1 0w 3 5 ==> 1 0w 0w 4
(3 mmin 0N -3 -2 1 -0W 0;2 mmax 3 1 2 0;0 mmax 1 0) ==> (0N 0N 0N -3 -0W -0W;3 3 2 2;1 0)
x:1f*(til 60000)mod 7;(5 msum x)~sums[x]-0^5 xprev sums x ==> 1b
.5 ema 1 3 5 ==> 1 2 3.5
/ Searching, grouping and sorting
(1 5 in 1 2;`a in`a`b;"ab"in("ab";"c");(1;2 3)in 2 1;1 2 in()) ==> (10b;1b;1b;(1b;10b);00b)
([]a:1 2;b:`x`y)in([]a:2 1;b:`y`y) ==> 01b
(0 2 4 bin -1 0 3 9;0 2 2 4 binr 2 3 9;`a`c bin`b) ==> (-1 0 1 2;1 3 4;0)
(distinct 0n 0 -0f,0n;distinct("a";"ab";"ab";1);where 2 0 1) ==> (0n 0;("a";"ab";1);0 0 2)
group`b`a`b ==> `b`a!(0 2;1#1)
(iasc 3 0n -1 -0w;idesc 1 2 1 2;rank`c`a`b;asc("b";"ab";"a";1)) ==> (1 3 2 0;1 3 0 2;2 0 1;(1;"a";"b";"ab"))
asc`abcdefghz`abcdefgha`abcdefgh`B ==> `B`abcdefgh`abcdefgha`abcdefghz
x:0N 0W,(1000000007*til 50000)mod 9973;i:iasc x;all(x[i]>prev x i)|(x[i]=prev x i)&i>prev i ==> 1b
x:sin til 50000;y:desc x;(count[x]=count distinct idesc x)&all 0>=1_deltas y ==> 1b
4 xrank til 8 ==> 0 0 1 1 2 2 3 3
`a`b`c xdesc([]a:1 1 2;b:.5 -1e300 0n;c:0W 0N 1) ==> ([]a:2 1 1;b:0n .5 -1e300;c:1 0W 0N)
u:([]a:2 1);(u;`a xasc`u) ==> (([]a:1 2);`u)
/ Joins
l:([]k:`a`b`c;v:1 2 3);r:([k:`c`a]v:0N 10;w:"xy");
(l lj r;l ljf r) ==> (([]k:`a`b`c;v:10 2 0N;w:"y x");([]k:`a`b`c;v:10 2 3;w:"y x"))
l ij r ==> ([]k:`a`c;v:10 0N;w:"yx")
l pj([k:1#`b]v:1#5;n:1#7) ==> ([]k:`a`b`c;v:1 7 3;n:0 7 0)
ej[`k;l;([]k:`c`a`c;n:1 2 3)] ==> ([]k:`a`c`c;v:1 3 3;n:2 1 3)
l uj([]n:1#.5;k:1#`z) ==> ([]k:`a`b`c`z;v:1 2 3 0N;n:0n 0n 0n .5)
(1!l)uj([k:`z`a]w:1 2) ==> ([k:`a`b`c`z]v:1 2 3 0N;w:2 0N 0N 1)
l lj l ==> 'type keyed table
ej[0#`;l;l] ==> 'length
q:([]s:`a`b`a`a;t:5 1 3 3;v:1 2 3 4);
exec v from aj[`s`t;([]s:`a`a`a`c;t:9 2 4 9);q] ==> 1 0N 4 0N
q asof`s`t!(`a;4) ==> (1#`v)!1#4
exec v from wj[(2 4;3 9);`s`t;([]s:`a`a;t:0 0);(q;(::;`v))] ==> (3 4;4 1)
exec v from wj1[(1#0;1#9);`s`t;([]s:1#`a;t:1#0);(q;(wavg;`t;`v))] ==> 1#26%11
aj[`s`tt;q;q] ==> 'tt did you mean t
/ Selects
select from l where v ==> 'type booleans
select from l where k=1 ==> 'type = does not take
select k,v:1 2 from l ==> 'length
update v:.5 from l where k=`b ==> ([]k:`a`b`c;v:1 .5 3)
update v:`x from l where k=`b ==> 'type cannot be set
update n:count i,p:prev v by s from q ==> q,'([]n:3 1 3 3;p:0N 0N 1 3)
delete from r where k=`c ==> ([k:1#`a]v:1#10;w:1#"y")
select from r where v>0 ==> ([k:1#`a]v:1#10;w:1#"y")
select sum v by s from q where v>9 ==> ([s:0#`]v:0#0)
select a:w*w:v+1 from l ==> ([]a:4 9 16)
/ Timestamps more than a day apart, and in either order
2026.07.15D10-2026.07.13D09 ==> 2D01
2026.07.13D09-2026.07.13D09:00:01 ==> -0D00:00:01
2026.07.15D10-2026.07.13 ==> 2D10
1_deltas 2026.07.13D09 2026.07.15D10 2026.07.15D09 ==> 2D01 -0D01
exec b-a from ([]a:2026.07.13D09 2026.07.13D09 0Np;b:2026.07.15D10 2026.07.13D08 0Np) ==> 2D01 -0D01 0Nn
/ Aggregates of nested items go an item at a time
avg (1 2;0N 4) ==> 0n 3
sum (`a`b!1 2;`b`c!1 2) ==> `a`b`c!1 3 2
sum (([a:1 2]b:1 2);([a:2 3]b:5 6)) ==> ([a:1 2 3]b:1 7 6)
max (([]a:1 5);([]a:3 2)) ==> ([]a:3 5)
(`a`b!1 2)%`b`c!1 2 ==> `a`b`c!1 2 .5
differ ([]a:1 1 2 2;b:1 1 1 2) ==> 1011b
differ 0#([]a:1 2) ==> 0#0b
/ Keyed tables as step functions
rates:`s#([s:`a`a`b;d:1 5 4]v:1 2 3)
rates[(`a;3)] ==> (1#`v)!1#1
rates[((`a;7);(`b;3))] ==> ([]v:2 0N)
exec v from ([]s:`a`a`b`b`c;d:3 7 3 4 9) lj rates ==> 1 2 0N 3 0N
exec d from ([]s:`a`b;d:3 3) ij rates ==> 1#3
exec v from ([]d:0 3 9) lj `s#([d:1 5]v:1 2) ==> 0N 1 2
([s:`a`b]v:1 2) _ `a ==> ([s:1#`b]v:1#2)
(key rates) bin ([]s:`a`b`c;d:9 3 9) ==> 1 -1 -1
(key rates) bin `s`d!(`b;4) ==> 2
([]a:`x`x;b:`p`r) bin ([]a:`x`x`y;b:`q`z`z) ==> 0 1 -1
exec v from ([a:1#3]v:1#9) uj `s#([a:1 5]v:1 2) ==> 9 1 2
/ A list of lists as one item, and folds of nothing
("ab";"cd") in (("ab";"cd");0 1 2) ==> 1b
("ab";"ef") in ("ab";"cd") ==> 10b
((|/)0#0b;(&/)0#0) ==> (0b;0W)
